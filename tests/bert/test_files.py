"""A model's folder, whole and damaged, and finding one through Hugging Face's client."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from labkit import LabkitError
from labkit.data import MissingDataError
from labkit.models import bert
from labkit.models.bert import checkpoint, hub
from labkit.paths import course_files

BUILT_IN = course_files("datasets") / "bert" / "model"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUILT_IN, tmp_path / "模型 (1)")


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rewrite(folder, change):
    path = folder / "model.safetensors"
    save_file(change(load_file(path)), path)


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: cut(folder / "model.safetensors"), "cut short, damaged or not a safetensors"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "not a safetensors"),
        (lambda folder: (folder / "vocab.txt").unlink(), "lacks vocab.txt"),
        (lambda folder: (folder / "vocab.txt").write_text("a\nb\n"), r"lacks \[PAD\]"),
        (lambda folder: cut(folder / "vocab.txt"), "word pieces, but"),
        (lambda folder: cut(folder / "config.json"), "config.json is cut short"),
        (lambda folder: configure(folder, model_type="distilbert"), "model_type is 'distilbert'"),
        (lambda folder: configure(folder, intermediate_size=256), r"is \[512, 128\], but config.json makes it"),
        (lambda folder: configure(folder, num_hidden_layers=5), "does not fit config.json"),
        (lambda folder: configure(folder, num_hidden_layers=3), "more layers than the 3"),
        (lambda folder: configure(folder, num_hidden_layers=10**9), "at most 48"),
        (lambda folder: configure(folder, num_attention_heads=5), "does not divide"),
        (lambda folder: configure(folder, hidden_size="128"), "hidden_size is '128'"),
        (lambda folder: rewrite(folder, lambda all: {k: v for k, v in all.items() if k[0] == "b"}), "not trained to"),
        (lambda folder: rewrite(folder, lambda all: {k: v * np.nan for k, v in all.items()}), "NaN"),
        (lambda folder: rewrite(folder, lambda all: {k: v.astype("i1") for k, v in all.items()}), "stored as I8"),
    ],
)
def test_a_damaged_model_gets_a_message_that_names_the_cause(folder, damage, words):
    damage(folder)
    with pytest.raises(LabkitError, match=words):
        bert.Checkpoint(folder).weights()


def test_a_model_as_other_tools_save_it_is_the_same_model(folder):
    for name, encoding in (("config.json", "utf-16"), ("vocab.txt", "utf-8-sig")):
        (folder / name).write_text((folder / name).read_text(), encoding=encoding, newline="\r\n")
    (folder / "tokenizer_config.json").unlink()
    old_names = {"Norm.weight": "Norm.gamma", "Norm.bias": "Norm.beta"}
    for new, old in old_names.items():
        rewrite(folder, lambda all: {k.replace(new, old): v.astype("f4") for k, v in all.items()})  # noqa: B023
    saved, clean = bert.Checkpoint(folder), bert.Checkpoint(BUILT_IN)
    assert (saved.architecture, saved.tokeniser.ids) == (clean.architecture, clean.tokeniser.ids)
    assert saved.tokeniser.lower_case
    np.testing.assert_equal(saved.weights(), clean.weights())


def test_a_copy_in_the_data_folder_is_used_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_DATA", str(tmp_path))
    with pytest.raises(MissingDataError, match="labkit data fetch squad"):
        bert.edition("full")
    entry = {"id": "1", "question": "Who?", "answers": [{"text": "I", "answer_start": 0}]}
    (tmp_path / "squad").mkdir()
    (tmp_path / "squad/dev-v1.1.json").write_text(
        json.dumps({"data": [{"paragraphs": [{"context": "I", "qas": [entry]}]}]})
    )
    own = shutil.copytree(BUILT_IN, tmp_path / "bert" / "bert-base-cased-squad2")
    assert hub.model_folder(hub.PUBLISHED, download=False) == own
    with pytest.raises(LabkitError, match="is not the published file"):
        bert.edition("full")


class Mirror(BaseHTTPRequestHandler):
    """As much of Hugging Face's protocol as it takes to serve one model."""

    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        found = self.path.startswith("/course/small/resolve/") and name in checkpoint.FILES
        body = (BUILT_IN / name).read_bytes() if found else b""
        self.send_response(200 if found else 404)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        """Quiet."""


def test_the_users_mirror_and_cache_are_used(tmp_path):
    def find(model):
        code = "import sys; from labkit.models.bert import hub; print(hub.model_folder(sys.argv[1]))"
        return subprocess.run([sys.executable, "-c", code, model], env=settings, capture_output=True, text=True)

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
        settings |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        fetched, missing = find("course/small"), find("course/absent")
        server.shutdown()
    assert fetched.stdout.startswith(str(tmp_path)), fetched.stderr
    assert bert.Checkpoint(tmp_path / fetched.stdout.strip()).weights().keys()
    assert f"{address} did not give it" in missing.stderr
    assert find("course/small").stdout == fetched.stdout  # with the mirror gone
