// The host program's end of the connection to the simulator. process.py is the other end, and has the protocol.
#include "runtime.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#if __has_include(<execinfo.h>)
#include <execinfo.h>
#else
#define backtrace(frames, most) 0
#endif

namespace labkit {
namespace {
enum Order { RETURN, READ, WRITE, READ_TEXT, PRINT, MAP, UNMAP };
const int MOST_FRAMES = 32;
const Word PAGE = 4096;

int calls, lifeline;
char *image;
pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
thread_local sigjmp_buf *probing;
thread_local Launch next;
thread_local bool is_configured;
thread_local Word launch_status;

[[noreturn]] void abandon() {
  kill(0, SIGKILL);
  _exit(1);
}

void transfer(const void *start, Word size, bool sends) {
  for (char *at = (char *)start, *end = at + size; at < end;) {
    size_t piece = end - at < 1 << 24 ? end - at : 1 << 24;
    ssize_t done = sends ? write(calls, at, piece) : read(calls, at, piece);
    if (done == 0) abandon();
    if (done > 0) at += done;
  }
}

void send(Word word) { transfer(&word, sizeof word, true); }

// Touches each page, so that a bad pointer can be reported and does not end the program.
bool can_reach(char *start, Word size, bool writes) {
  sigjmp_buf way_out;
  if (sigsetjmp(way_out, 1)) return probing = nullptr, false;
  probing = &way_out;
  for (Word at = 0; at < size; at += PAGE - ((Word)start + at) % PAGE) {
    volatile char *byte = start + at, value = *byte;
    if (writes) *byte = value;
  }
  probing = nullptr;
  return true;
}

void report(int number, siginfo_t *details, void *) {
  if (probing && (number == SIGSEGV || number == SIGBUS)) siglongjmp(*probing, 1);
  void *frames[MOST_FRAMES];
  Word words[2 + MOST_FRAMES] = {(Word)number, (Word)details->si_addr};
  int count = backtrace(frames, MOST_FRAMES);
  for (int each = 0; each < count; each++) words[2 + each] = (char *)frames[each] - image;
  if (write(lifeline, words, sizeof words) < 0) abandon();
  signal(number, SIG_DFL);
  raise(number);
}

// However labkit ends, the lifeline closes, and the program ends with all that it has started.
void *watch(void *) {
  char nothing;
  while (read(lifeline, &nothing, 1) != 0) {}
  abandon();
}

__attribute__((constructor(101))) void start() {
  const char *ends = getenv("LABKIT_CONNECTION");
  if (!ends || sscanf(ends, "%d %d", &calls, &lifeline) != 2) _exit(1);
  fcntl(calls, F_SETFD, FD_CLOEXEC);
  fcntl(lifeline, F_SETFD, FD_CLOEXEC);
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // So that a crash loses nothing.
  Dl_info loaded;
  if (dladdr((void *)&request, &loaded)) image = (char *)loaded.dli_fbase;
  void *frame;
  (void)backtrace(&frame, 1);  // The first call loads a library, which a signal's handler must not do.

  sigset_t all, before;
  sigfillset(&all);
  pthread_t watcher;
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_create(&watcher, nullptr, watch, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  static char spare_stack[1 << 17];
  stack_t stack = {};
  stack.ss_sp = spare_stack, stack.ss_size = sizeof spare_stack;
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = report, action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGXCPU};
  for (int number : fatal) sigaction(number, &action, nullptr);
}
}  // namespace

const char unnamed[4096] = {};

Word request(Site site, const char *name, const Word *words, int count) {
  pthread_mutex_lock(&one_at_a_time);
  Word message[32] = {(Word)name, (Word)site.file, (Word)site.line, (Word)count}, order[3];
  memcpy(message + 4, words, count * sizeof(Word));
  transfer(message, sizeof message, true);
  while (transfer(order, sizeof order, false), order[0] != RETURN) {
    char *at = (char *)order[1];
    Word size = order[0] == READ_TEXT ? strlen(at) : order[2];
    if (order[0] == READ || order[0] == WRITE) {
      bool is_there = can_reach(at, size, order[0] == WRITE);
      send(is_there);
      if (is_there) transfer(at, size, order[0] == READ);
    } else if (order[0] == READ_TEXT) {
      send(size);
      transfer(at, size, true);
    } else if (order[0] == PRINT) {
      char *text = (char *)malloc(size);
      transfer(text, size, false);
      fwrite(text, 1, size, stdout);
      free(text);
    } else if (order[0] == MAP) {
      at = (char *)mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      send(at == MAP_FAILED ? 0 : (Word)at);
    } else {  // The addresses stay taken, so that a later use is caught.
      mmap(at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
  }
  pthread_mutex_unlock(&one_at_a_time);
  return order[1];
}

void configure(const Launch &launch) { next = launch, is_configured = true; }

Word invoke(const void *kernel, const Launch &launch) {
  configure(launch);
  ((void (*)())kernel)();  // It takes only its parameters' addresses, and those are not used.
  return is_configured ? (is_configured = false, call(launch.site, "not_a_kernel")) : launch_status;
}

void launch(int file, int line, const char *name, const char *signature, int template_count, void **arguments) {
  if (!is_configured) call(Site("", 0), "not_launched", name);
  is_configured = false;
  launch_status = call(next.site, "launch", file, line, name, signature, template_count, next.sizes, next.queue,
                       next.arguments ? next.arguments : arguments, next.argument_sizes, next.argument_count);
}

void device_only(Site site) {
  call(site, "device_only");
  abandon();
}

// These use the compiler's built-in functions, since <math.h> would double the time that this file takes to build.
unsigned short to_half(double value) {
  unsigned short sign = __builtin_signbit(value) ? 0x8000 : 0;
  double size = __builtin_fabs(value);
  if (!(size < 65520)) return size != size ? 0x7fff : sign | 0x7c00;
  int exponent = size < 0x1p-14 ? -14 : __builtin_ilogb(size);
  return sign | (((exponent + 14) << 10) + (int)__builtin_nearbyint(__builtin_ldexp(size, 10 - exponent)));
}

float from_half(unsigned short bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent ? __builtin_ldexpf(fraction + 1024, exponent - 25) : __builtin_ldexpf(fraction, -24);
  if (exponent == 31) size = fraction ? __builtin_nanf("") : __builtin_inff();
  return bits >> 15 ? -size : size;
}
}  // namespace labkit
