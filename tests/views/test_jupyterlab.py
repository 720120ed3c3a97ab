"""Views in a real JupyterLab: live, saved with no kernel, and in a notebook that is not trusted."""

import json
import os
import subprocess
import sys
import time

import nbformat
import numpy as np
import pytest

from labkit import paths
from labkit.views.gpu.spans import lanes_of

CELLS = {
    "launch": "data = np.ones(12 * N, np.float32)\ntiled[bang.UNION1, 4](data.copy(), data, 12)",
    "lanes": "views.divergence(choose[2, 32](np.zeros(64, np.int32), np.arange(64, dtype=np.int32)), warp=1)",
    "sectors": (
        "def at(stride=1):\n"
        "    return views.memory(gather[1, 32](np.zeros(32, np.float32), np.ones(256, np.float32), stride))\n"
        "import ipywidgets\nipywidgets.interact(at, stride=(1, 8));"
    ),
    "fault": "scalar[bang.BLOCK, 1](np.zeros(100, np.float32), np.ones(100, np.float32), 100)",
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, browser):
    """The folder that a new JupyterLab serves, and a function from a notebook's name to its address."""
    home, folder = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("notebooks")
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {**os.environ, **dict.fromkeys(names, str(home)), "LABKIT_CACHE": str(paths.cache_dir())}
    options = [
        "--ServerApp.ip=127.0.0.1",
        "--ServerApp.port=0",
        "--ServerApp.allow_root=True",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", *options]
    with (home / "log").open("w") as log, subprocess.Popen(command, cwd=folder, env=environment, stderr=log) as server:
        try:
            while not (found := [path for path in home.glob("jpserver-*.json") if path.stat().st_size]):
                assert server.poll() is None, (home / "log").read_text()
                time.sleep(0.2)
            about = json.loads(found[0].read_text())
            yield folder, lambda name: f"{about['url']}lab/workspaces/{name}/tree/{name}.ipynb?token={about['token']}"
        finally:
            server.terminate()


def command(tab, name):
    tab.evaluate("name => window.jupyterapp.commands.execute(name).then(() => null)", name)


def marks(view, name):
    return view.locator(f"[data-{name}]").evaluate_all(f"all => all.map(each => each.dataset.{name})")


def check_lanes(view, launch):
    """The lanes that are lit, the line and the stack are the record's at the instruction that is pointed at."""
    step = launch.warp(1).steps[int(*marks(view, "instruction"))]
    assert list(map(int, marks(view, "lit"))) == lanes_of(step.mask)
    assert marks(view, "line") == [str(launch.listing.instructions[step.pc].location.line)]
    assert marks(view, "block") == [str(launch.listing.instructions[step.pc].block)]
    assert len(marks(view, "stack")) == min(len(step.stack), 4)
    return step.mask


@pytest.mark.slow
def test_views_live_saved_and_untrusted(lab, browser, sources, tiled, divergent, gpu):
    folder, address = lab
    tab = browser.new_page(viewport={"width": 1400, "height": 3200})
    tab.set_default_timeout(240_000)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    setting_up = sources["mlu"] + "from labkit import views", sources["gpu"].lstrip("\n")
    cells = [nbformat.v4.new_code_cell(text) for text in (*setting_up, *CELLS.values())]
    cells[0].metadata.jupyter = cells[1].metadata.jupyter = {"source_hidden": True}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / "live.ipynb")
    tab.goto(address("live"))
    tab.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
    command(tab, "notebook:run-all-cells")
    launch, lanes, sectors, fault = (tab.locator(".jp-CodeCell").nth(2 + number) for number in range(len(CELLS)))

    assert f"{tiled.cycles:,} cycles" in launch.locator("header").inner_text()
    launch.get_by_role("button", name="Memory").click()
    assert launch.locator("[data-copy]").get_attribute("data-bytes") == "16384"
    launch.get_by_role("slider", name="step").press("End")
    assert (marks(launch, "copy"), launch.locator("[data-copy]").get_attribute("data-bytes")) == (["tile→dst"], "8192")

    lanes.get_by_role("slider", name="lane").wait_for()
    masks = {check_lanes(lanes, divergent)}
    for _ in range(3):
        lanes.get_by_role("button", name="Step").click()
        masks.add(check_lanes(lanes, divergent))
    scrubber = lanes.get_by_role("slider", name="step")
    for fraction in (0.3, 0.6, 0.8, 0.99):
        scrubber.click(position={"x": scrubber.bounding_box()["width"] * fraction, "y": 8})
        masks.add(check_lanes(lanes, divergent))
    assert len(masks) >= 3
    lanes.locator("svg[tabindex]").press("End")
    for _ in range(5):
        tab.keyboard.press("ArrowDown")  # The notebook must not take this to mean the next cell.
    lane = int(lanes.get_by_role("slider", name="lane").input_value())
    assert lane >= 5 and lanes.locator("[data-variable=i]").text_content() == f"i={32 + lane}"

    for stride in (1, 2):
        sectors.locator("[data-sector]").nth(4 * stride - 1).wait_for()
        recorded = gpu.gather[1, 32](np.zeros(32, np.float32), np.ones(256, np.float32), stride)
        assert len(marks(sectors, "sector")) == recorded.counters["global_load_sectors"]
        assert sum(map(int, marks(sectors, "used"))) == recorded.counters["global_load_bytes"]
        if stride == 1:
            sectors.locator(".noUi-handle").press("ArrowRight")

    assert fault.locator("[data-asked]").get_attribute("data-asked") == "400 404"
    assert "src has 100 elements" in fault.inner_text()

    command(tab, "docmanager:save")
    command(tab, "kernelmenu:shutdown")
    tab.reload()
    lanes.get_by_role("button", name="Step").click()
    check_lanes(lanes, divergent)

    saved = nbformat.read(folder / "live.ipynb", as_version=4)
    saved.cells[1].source += "  # edited elsewhere, so the notebook's signature is unknown here"
    nbformat.write(saved, folder / "foreign.ipynb")
    tab.goto(address("foreign"))
    still = lanes.get_by_role("img", name="Which lanes run")
    assert still.evaluate("image => image.decode().then(() => image.naturalWidth)") == 1000
    assert tab.evaluate("window.hacked") is None
    assert [each for each in requests if not each.startswith(("http://127.0.0.1:", "data:", "blob:"))] == []
    tab.close()
