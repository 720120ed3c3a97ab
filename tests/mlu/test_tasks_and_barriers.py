"""What differs between the two cards, launches in three dimensions, the kinds of barrier, and atomics."""

import numpy as np
import pytest

import labkit
from labkit import CompileError, KernelError, bang


@pytest.fixture
def load_c(tmp_path):
    def load(text):
        (tmp_path / "k.mlu").write_text(text)
        return labkit.load(tmp_path / "k.mlu")

    return load


def test_one_loaded_file_is_compiled_for_each_card(load_c):
    kernel = load_c("""
        #include <bang_device_types.h>
        #if __BANG_ARCH__ >= 300
        __mlu_func__ int series() { return 3; }
        __mlu_func__ int unused() { return 0; }
        #else
        __mlu_func__ int series() { return 2; }
        #endif
        __mlu_entry__ void k(int *out) {
          out[0] = __BANG_ARCH__, out[1] = __MLU_NRAM_SIZE__, out[2] = __MLU_WRAM_SIZE__, out[3] = __MLU_SRAM_SIZE__;
          out[4] = series();
        }""").k
    expected = {"mlu270": [270, 512, 1024, 2048, 2], "mlu370": [372, 768, 1024, 4096, 3]}
    for name in ("mlu270", "mlu370", "mlu270"):
        out = np.zeros(5, np.int32)
        with labkit.device(name):
            kernel[bang.BLOCK, 1](out)
        assert out.tolist() == expected[name]


@pytest.mark.parametrize(
    ("statement", "refusal"),
    [
        ("bang.add(a, a, a, 10)", KernelError),
        ("bang.add(a[1:], a[1:], a[1:], 32)", KernelError),
        ("bang.fusion(bang.FUSION_FMA, a, a, 2, 1, 32)", CompileError),
        ("bang.add_const(a.view(np.int32), a.view(np.int32), 1, 32)", CompileError),
        ("bang.matmul(a[64:], a, bang.wram(1024, np.float32), 1, 16, 64)", CompileError),
    ],
)
def test_what_only_the_mlu370_can_do(define, statement, refusal):
    kernel = define(f"@bang.kernel\ndef k():\n    a = bang.nram(128, np.float32)\n    {statement}").k
    with pytest.raises(refusal, match=r"alignment|300 series"):
        kernel[bang.BLOCK, 1]()
    with labkit.device("mlu370"):
        assert kernel[bang.BLOCK, 1]().cycles > 0


@bang.kernel
def coordinates(out):
    names = bang.taskIdZ, bang.taskIdY, bang.taskIdX, bang.taskDimZ, bang.taskDimY, bang.taskDimX
    for i in range(6):
        out[6 * bang.taskId + i] = names[i]


@bang.host
def launch_coordinates(out):
    coordinates[bang.UNION1, (4, 3, 2)](out)


def test_tasks_count_along_x_first():
    direct, hosted = np.zeros((2, 24, 6), np.int32)
    coordinates[bang.UNION1, (4, 3, 2)](direct)
    launch_coordinates(hosted)
    assert direct.tolist() == hosted.tolist() == [[*index, 2, 3, 4] for index in np.ndindex(2, 3, 4)]
    with pytest.raises(KernelError, match="along x must be a multiple of 4"):
        coordinates[bang.UNION1, (3, 4, 2)](direct)
    with pytest.raises(KernelError, match="65,536"):
        coordinates[bang.BLOCK, (256, 256, 2)](direct)


@bang.kernel
def rotate(out, spare):
    spare[bang.taskId] = bang.taskId
    bang.sync_all()
    out[bang.taskId] = spare[(bang.taskId + 1) % bang.taskDim]


def test_union8_takes_the_whole_mlu370():
    out, spare = np.zeros((2, 32), np.int32)
    with pytest.raises(KernelError, match="needs 32 cores"):
        rotate[bang.UNION8, 32](out, spare)
    with labkit.device("mlu370"):
        rotate[bang.UNION8, 32](out, spare)
    assert out.tolist() == [*range(1, 32), 0]


@pytest.mark.parametrize("barrier", ["sync_all()", "sync_cluster()", "sync_all_ipu()", "barrier(1, 1)"])
def test_a_barrier_in_a_block_task_waits_for_its_own_copies(define, barrier):
    kernel = define(f"""
        @bang.kernel
        def k(data):
            tile = bang.nram(8, np.int32)
            bang.memcpy_async(tile, data, 32, bang.GDRAM2NRAM)
            bang.{barrier}
            bang.memcpy(data[8:], tile, 32, bang.NRAM2GDRAM)""").k
    data = np.arange(16, dtype=np.int32)
    kernel[bang.BLOCK, 1](data)
    assert data.tolist() == 2 * list(range(8))


def test_assembly_is_read_inside_a_macro_from_another_file(load_c, tmp_path):
    (tmp_path / "steps.h").write_text("""
        #define LOAD(tile, from) do { \\
          __memcpy_async(tile, from, 4, GDRAM2NRAM); \\
          __asm__ volatile("sync;"); } while (0)
        #define ASSEMBLE(text) __asm__ volatile(text)""")
    kernels = load_c("""
        #include "steps.h"
        __mlu_entry__ void k(int *data) { __nram__ int tile[1]; LOAD(tile, data); data[1] = tile[0]; }
        __mlu_entry__ void unread() { ASSEMBLE("sync;"); }""")
    data = np.array([3, 0], np.int32)
    kernels.k[bang.BLOCK, 1](data)
    assert data[1] == 3
    with pytest.raises(CompileError, match="macro's argument"):
        kernels.unread[bang.BLOCK, 1]()


SWAP = """
__mlu_entry__ void k(int *out, int partner, int cores) {
  __mlu_shared__ int slot[4];
  if (coreId != 0x80) {
    slot[coreId] = 10 + coreId;
    __asm__ __volatile__("barrier.sync.local %[id], %[n];\\n\\t" ::[n] "r"(cores), [id] "r"(coreId / cores));
    out[taskId] = slot[coreId ^ partner];
    __sync_all_ipu();
  }
  __sync_cluster();
}"""


def test_a_numbered_barrier_orders_just_the_cores_that_meet_at_it(load_c):
    kernel, out = load_c(SWAP).k, np.zeros(8, np.int32)
    for partner, cores in [(1, 2), (3, 4)]:
        kernel[bang.UNION2, 8](out, partner, cores)
        assert out.tolist() == [10 + (task % 4 ^ partner) for task in range(8)]
    with pytest.raises(KernelError, match=r"race|uninitialised"):
        kernel[bang.UNION2, 8](out, 2, 2)
    with pytest.raises(KernelError, match="can never complete"):
        kernel[bang.UNION2, 8](out, 1, 5)


def test_the_memory_core_is_not_ordered_by_a_barrier_that_leaves_it_out(define):
    text = """
        @bang.kernel
        def k(out, src):
            shared = bang.sram(4, np.int32)
            bang.sramset(shared[bang.coreId :], 1, 0)
            bang.sync_cluster()
            bang.memcpy(shared, src, 16, bang.GDRAM2SRAM)
            bang.{}()
            if bang.coreId != bang.MEMORY_CORE:
                out[bang.coreId] = shared[bang.coreId]"""
    out, src = np.zeros(4, np.int32), np.arange(4, dtype=np.int32)
    define(text.format("sync_cluster")).k[bang.UNION1, 4](out, src)
    assert out.tolist() == src.tolist()
    with pytest.raises(KernelError, match="race"):
        define(text.format("sync_cluster_ipu")).k[bang.UNION1, 4](out, src)


@bang.kernel
def take_tickets(counter, tickets, peek):
    old = bang.nram(1, np.int32)
    bang.atomic_add(old, counter, 1, 1)
    tickets[bang.taskId] = counter[0] if peek else old[0]


def test_atomics_race_with_plain_accesses_and_not_with_each_other():
    counter, tickets = np.zeros(1, np.int32), np.zeros(100, np.int32)
    take_tickets[bang.BLOCK, 100](counter, tickets, False)
    assert (counter[0], sorted(tickets)) == (100, list(range(100)))
    with pytest.raises(KernelError, match="race"):
        take_tickets[bang.BLOCK, 100](counter, tickets, True)
