import gzip
import subprocess
import sys

import pytest

from labkit import graph
from labkit.graph.tf import tf


def test_tensorflow_is_imported_late_and_says_nothing():
    script = (
        "import sys; from labkit.graph.tf import tf; assert 'tensorflow' not in sys.modules; "
        "print(int(tf.constant(2) * 3))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("6", "")


def test_pb_to_pbtxt_and_back_in_a_chinese_folder(model, tmp_path):
    folder = tmp_path / "实验 七"
    first = graph.save_graph(model, folder / "模型.pb")
    text = graph.convert_graph(first, folder / "模型.pbtxt")
    assert 'op: "Split"' in text.read_text()
    assert graph.convert_graph(text, folder / "再.pb").read_bytes() == first.read_bytes()
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_tensorflows_own_pbtxt_as_windows_saves_it(model, tmp_path, encoding):
    tf.io.write_graph(model, str(tmp_path), "model.pbtxt")
    path = tmp_path / "model.pbtxt"
    path.write_bytes(("# 注释\n" + path.read_text()).replace("\n", "\r\n").encode(encoding))
    assert graph.load_graph(path) == model


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("cut.pb", lambda model: model.SerializeToString()[:-700], "cut short"),
        ("cut.pbtxt", lambda model: str(model).encode()[:500], "not a whole graph"),
        ("text.pb", lambda model: str(model).encode(), "name it .pbtxt"),
        ("binary.pbtxt", lambda model: model.SerializeToString(), "name it .pb"),
        ("packed.pb", lambda model: gzip.compress(model.SerializeToString()), "unpack"),
        ("empty.pb", lambda model: b"", "holds no graph"),
        ("page.pb", lambda model: b"<!DOCTYPE html>", "web page"),
        ("loose.pbtxt", lambda model: b'node { name: "a" op: "Relu" input: "b" }', "'a' reads 'b'"),
        ("twice.pbtxt", lambda model: b'node { name: "a" op: "NoOp" }' * 2, "two nodes named 'a'"),
        ("warm.pbtxt", lambda model: b'node { name: "a" op: "VariableV2" }', "not frozen"),
        ("deep.pbtxt", lambda model: b"node { " + b"attr { value { func { " * 2000, "not a whole graph"),
    ],
)
def test_a_wrong_file_is_explained(model, tmp_path, name, content, complaint):
    (tmp_path / name).write_bytes(content(model))
    with pytest.raises(graph.GraphError, match=complaint):
        graph.load_graph(tmp_path / name)


def test_missing_file_and_unwritable_place(model, tmp_path):
    with pytest.raises(graph.GraphError, match="There is no file"):
        graph.load_graph(tmp_path / "absent.pb")
    (tmp_path / "folder.pb").mkdir()
    with pytest.raises(graph.GraphError, match="Cannot write"):
        graph.save_graph(model, tmp_path / "folder.pb")
    assert not list(tmp_path.glob("*.partial"))


def test_shown_nodes_keep_small_constants_and_drop_weights(model):
    text = graph.show_nodes(model, ["first", "sub_0/y", "conv_1"])
    assert "216 values are left out" in text and "tensor_content" not in text
    assert "half_val" in text and "i: [1, 1, 1, 1]" in text
    assert graph.show_nodes(model, 2).count("node {") == 2
    with pytest.raises(graph.GraphError, match="Did you mean 'concat'"):
        graph.show_nodes(model, "concta")
