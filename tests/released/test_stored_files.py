"""An offline model, a report, the scenes and the notebooks of the release still open and run."""

import base64
import gzip
import json
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import numpy as np
import pytest
import requests
from nbclient import NotebookClient

from labkit import graph, marking

RECORDED = Path(__file__).with_name("recorded")
NOTEBOOKS = ["bmm-mlu", "bmm-simt", "energy", "gpu-inside", "intro-mlu", "intro-simt", "lenet"]
NOTEBOOKS += ["nms-mlu", "nms-simt", "opencl", "qbn", "sbc-mlu", "sbc-simt", "stream"]


def test_the_offline_model_gives_the_same_results(recorded):
    model, stored = graph.load_offline_model(RECORDED / "model.offline"), recorded("model")
    score = model.run("score", {"image": np.array(stored["image"], np.float16)})
    np.testing.assert_allclose(score, stored["score"], atol=1e-5)
    assert model.options.core_num == 4


def test_the_report_is_read_whole(recorded):
    stored = recorded("report")
    report = marking.Report.from_json(json.dumps(stored))
    for name in stored.keys() - {"version", "tiers", "figures"}:
        assert json.dumps(getattr(report, name)) == json.dumps(stored[name]), name
    for name in ("tiers", "figures"):
        for read, written in zip(getattr(report, name), stored[name], strict=True):
            assert {field: getattr(read, field) for field in written} == written
    assert "70 / 100" in report.to_text()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="stops the server with a POSIX signal")
def test_the_scenes_run_through_the_same_routes(files):
    paths = sorted(files.glob("labkit/present/scenes/*.toml"))
    command = [sys.executable, "-u", "-m", "labkit", "present", "--no-browser", *paths]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            printed = (re.search(r"(http://\S+)/\?token=(\S+)", line) for line in server.stdout)
            address, token = next(filter(None, printed)).groups()
            web = requests.Session()
            web.trust_env, web.headers["Authorization"] = False, f"Bearer {token}"
            assert web.get(f"{address}/?token={token}").ok
            served = web.get(f"{address}/scenes").json()["scenes"]
            assert len(served) >= len(paths) == 9
            for path, scene in zip(paths, served, strict=False):
                assert scene["answer"] == tomllib.loads(path.read_text(encoding="utf-8"))["answer"]
                settings = {name: slider["start"] for name, slider in scene["sliders"].items()}
                run = {"kernel": scene["kernel"], "launch": scene["launch"], "settings": settings}
                shown = web.post(f"{address}/run", json=run).json()
                assert not shown["error"], path.name
                assert json.loads(gzip.decompress(base64.b64decode(shown["film"])))["pictures"]
            assert web.post(f"{address}/stop").ok
        finally:
            server.send_signal(signal.SIGTERM)


@pytest.mark.slow
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_every_cell_of_the_notebook_runs(name, files):
    path = files / "labs" / name / f"{name}.ipynb"
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": str(path.parent)}}).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code" and cell.source)
