// The host program's end of the connection to the simulator. It comes before every file, so it includes nothing.
#pragma once

namespace labkit {
typedef unsigned long long Word;

// As a default argument, it records the line of the call.
struct Site {
  const char *file;
  int line;
  Site(const char *file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

Word request(Site site, const char *name, const Word *words, int count);
template <class... T> Word call(Site site, const char *name, T... arguments) {
  const Word words[] = {(Word)arguments..., 0};
  return request(site, name, words, sizeof...(T));
}

// A launch first says how the next kernel is to run, and then calls the function that stands for that kernel.
struct Launch {
  Site site;
  Word sizes[7], queue;
  void **arguments;  // Null if the function's own parameters are the arguments.
  const Word *argument_sizes;
  int argument_count;  // -1 if the program does not say.
};
void configure(const Launch &launch);
Word invoke(const void *kernel, const Launch &launch);
void launch(int file, int line, const char *name, const char *signature, int template_count, void **arguments);
template <class... T>
void kernel(int file, int line, const char *name, const char *signature, int template_count, const T &...given) {
  void *arguments[] = {(void *)&given..., nullptr};
  launch(file, line, name, signature, template_count, arguments);
}
extern const char unnamed[4096];  // The argument for a parameter that has no name.

[[noreturn]] void device_only(Site site = {});

struct Variable {
  Variable(int file, const char *name, const volatile void *at, Word size, bool is_managed, Site site = {}) {
    call(site, "variable", file, name, at, size, is_managed);
  }
};

unsigned short to_half(double value);
float from_half(unsigned short bits);
}  // namespace labkit
