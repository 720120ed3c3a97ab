import shutil
import textwrap

import numpy as np
import pytest

import labkit
from labkit import bang

MLU_KERNELS = """
    import numpy as np
    from labkit import bang

    N = 4096

    @bang.kernel
    def tiled(dst, src, tiles):
        tile = bang.nram(N, np.float32)
        for at in range(bang.taskId * N, tiles * N, bang.taskDim * N):
            bang.memcpy(tile, src[at:], 4 * N, bang.GDRAM2NRAM)  # </script><img src=x onerror="window.hacked=1">
            for _ in range(4):
                bang.mul(tile, tile, tile, N)
            bang.memcpy(dst[at:], tile, 2 * N, bang.NRAM2GDRAM)

    @bang.kernel
    def staged(dst, src):
        shared = bang.sram(N, np.float32)
        tile = bang.nram(N, np.float32)
        weights = bang.wram(N, np.float32)
        bang.memcpy(shared, src, 4 * N, bang.GDRAM2SRAM)
        bang.sync_cluster()
        bang.memcpy(tile, shared, 4 * N, bang.SRAM2NRAM)
        bang.memcpy(weights, tile, N, bang.NRAM2WRAM)
        bang.memcpy(dst[bang.coreId * 16 :], tile, 64, bang.NRAM2GDRAM)

    @bang.kernel
    def scalar(dst, src, n):
        for i in range(n):
            dst[i] = src[i + 1]

    @bang.kernel
    def hasty(dst, src):
        tile = bang.nram(N, np.float32)
        bang.memcpy_async(tile, src, 4 * N, bang.GDRAM2NRAM)
        bang.mul(tile, tile, tile, N)

    @bang.kernel
    def idle(dst):
        pass
"""

GPU_KERNELS = """
    import numpy as np
    from labkit import cuda

    @cuda.jit
    def choose(out, src):
        i = cuda.grid(1)
        x = src[i]
        if i % 3 == 0:
            out[i] = x * x + 3  # </script><b>&amp;
        else:
            for _ in range(i % 4):
                x = x * 7 - 1
            out[i] = -x
        src[i] = 0

    @cuda.jit
    def gather(out, src, stride):
        i = cuda.grid(1)
        out[i] = src[i * stride]

    @cuda.jit
    def banked(out, stride):
        tile = cuda.shared.array(1056, np.float32)
        t = cuda.threadIdx.x
        tile[t * stride] = t
        out[t] = tile[t * stride]
"""


@pytest.fixture(scope="session")
def mlu(define):
    return define(MLU_KERNELS)


@pytest.fixture(scope="session")
def gpu(define):
    return define(GPU_KERNELS)


@pytest.fixture(scope="session")
def sources():
    return {"mlu": textwrap.dedent(MLU_KERNELS), "gpu": textwrap.dedent(GPU_KERNELS)}


@pytest.fixture(scope="session")
def tiled(mlu):
    """Twelve tiles of 16 KB on four cores, of which half of each is stored."""
    data = np.ones(12 * 4096, np.float32)
    return mlu.tiled[bang.UNION1, 4](data.copy(), data, 12)


@pytest.fixture(scope="session")
def divergent(gpu):
    return gpu.choose[2, 32](np.zeros(64, np.int32), np.arange(64, dtype=np.int32))


@pytest.fixture(scope="session")
def fault_of():
    def caught(launch):
        with pytest.raises(labkit.KernelError) as raised:
            launch()
        return raised.value

    return caught


@pytest.fixture(scope="session")
def marked():
    """The marks of each shape that has a certain one, in a view's first frame or another."""

    def found(view, mark, tab=None, **at):
        shapes = view.picture(tab).starting_at(at).drawn()
        return [{**dict(each.marks), "shape": each} for each in shapes if mark in dict(each.marks)]

    return found


@pytest.fixture(scope="module")
def browser():
    programs = ("chromium", "chromium-browser", "google-chrome", "chrome")
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tab(browser):
    """A browser tab whose `requests` are noted, and in which no script may fail."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(120_000)
    page, errors = context.new_page(), []
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    context.close()
    assert errors == []
