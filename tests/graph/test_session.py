import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import labkit
from labkit import graph
from labkit.errors import KernelError
from labkit.graph import SessionOptions
from labkit.graph.tf import tf


def test_the_custom_node_gives_what_the_stock_nodes_gave(model, edited, operator, images, plain_run, tmp_path):
    reloaded = graph.load_graph(graph.save_graph(edited, tmp_path / "edited.pbtxt"))
    with graph.Session(reloaded, [operator]) as session:
        np.testing.assert_array_equal(session.run("score", {"image": images}), plain_run(model, "score", image=images))
        assert [run.launches[0].kernel for run in session.operator_runs["centre"]] == ["centre"]


def test_each_node_has_its_own_attributes(model, edit, slot, operator, shapes):
    edit["add"] = [
        {"name": "inner", "op": "Centre", "inputs": ["${input}"], "attrs": {"gain": "${gain}"}},
        {"name": "centre", "op": "Centre", "inputs": ["inner"], "attrs": {"gain": 0.5}},
    ]
    session = graph.Session(graph.apply_edit(model, edit, slot, [operator], shapes), [operator])
    inner, outer = session.run(["inner", "centre:0"], {"image": np.full((1, 8, 16, 3), 10)})
    assert (inner[0, 0, 0].tolist(), outer[0, 0, 0].tolist()) == ([14, 16, 18], [5.5, 7, 8.5])


def test_a_fault_comes_back_unwrapped_and_the_session_lives_on(edited, declare, images, capfd):
    faulty = declare(("input.size, gain)", "input.size + input.shape[0] - 1, gain)"))
    with graph.Session(edited, [faulty]) as session:
        with pytest.raises(KernelError) as caught:
            session.run("score", {"image": images})
        assert (caught.value.kind, caught.value.line) == ("out-of-bounds", 8)
        assert session.run("score", {"image": images[:1]}).shape == (1, 8, 16, 4)
    assert capfd.readouterr().err == ""


def test_the_callers_step_limit_reaches_the_kernel(edited, operator, images):
    session = graph.Session(edited, [operator])
    with labkit.device("mlu270", step_limit=100), pytest.raises(KernelError, match="step-limit"):
        session.run("score", {"image": images})


def test_running_up_to_and_from_a_tensor(edited, operator, images):
    session = graph.Session(edited, [operator])
    whole, middle = session.run("score", {"image": images}), session.run("centre", {"image": images})
    np.testing.assert_array_equal(session.run("score", {"centre": middle}), whole)
    assert session.operator_runs == {}


def test_the_cache_is_shared_by_graphs_that_agree_after_the_cut(model, edited, operator, declare, images):
    cache, feeds = graph.DiskCache("test"), {"image": images}

    def entries():
        return len(list(cache.folder.iterdir()))

    stock = graph.Session(model).run_cached("score", feeds, cache, cut="concat")
    session = graph.Session(edited, [operator])
    np.testing.assert_array_equal(session.run_cached(["score"], feeds, cache)[0], stock)
    assert entries() == 1 and "centre" in session.operator_runs

    wrong = graph.Session(edited, [declare(("3 - i % 3", "4 - i % 3"))])
    assert not np.array_equal(wrong.run_cached("score", feeds, cache), stock) and entries() == 2
    blank = graph.Session(graph.without_weights(edited), [operator])
    assert not blank.run_cached("score", feeds, cache).any() and entries() == 3


@pytest.mark.parametrize(
    ("fetch", "feeds", "complaint"),
    [
        ("scor", {}, "Did you mean 'score'"),
        ("score", {}, "'image' is needed"),
        ("score", {"image": np.zeros((8, 16, 3))}, "'image' has the shape"),
        ("score", {"image": "picture.jpg"}, "array of numbers"),
        ("score:3", {"image": np.zeros((1, 8, 16, 3))}, "score:3"),
    ],
)
def test_a_wrong_run_is_explained(model, fetch, feeds, complaint):
    with pytest.raises(graph.GraphError, match=complaint):
        graph.Session(model).run(fetch, feeds)


def test_a_stock_node_that_fails_is_named(build):
    session = graph.Session(build(lambda input: tf.add(input("a", None), input("b", None), name="total")))
    with pytest.raises(graph.SessionError, match=r"'total' cannot run: Incompatible shapes: \[2\] vs. \[3\]"):
        session.run("total", {"a": [1, 2], "b": [1, 2, 3]})


def test_a_missing_operator_is_named(edited):
    with pytest.raises(graph.GraphError, match="'centre' has the op 'Centre'"):
        graph.Session(edited)


@pytest.mark.parametrize(
    ("literal", "complaint"),
    [
        ({"cores": 4}, "no session option 'cores'"),
        ({"core_num": 3}, "one of 1, 4, 8, 12, 16"),
        ({"core_num": 32}, "on the mlu270"),
        ({"core_num": True}, "whole number"),
        ({"core_num": "16"}, "whole number"),
        ({"core_version": "MLU100"}, "'MLU270', 'MLU370'"),
        ({"precision": "int4"}, "'float', 'int8', 'int16'"),
        ({"data_parallelism": 3}, "equal parts"),
        ({"data_parallelism": None}, "whole number"),
        ({"core_num": 4, "model_parallelism": 8}, "must divide the 4 cores"),
        ({"optype_black_list": [1]}, "not the name of an op"),
        ({"save_offline_model": "anywhere"}, "True or False"),
        ([], "are a dict"),
    ],
)
def test_wrong_options(literal, complaint):
    with pytest.raises(graph.SessionError, match=complaint):
        SessionOptions.parse(literal)


@pytest.mark.parametrize(("op", "complaint"), [("Centre", "for the MLU only"), ("Conv2d", "Did you mean 'Conv2D'")])
def test_a_black_list_that_cannot_be_kept(edited, operator, op, complaint):
    with pytest.raises(graph.SessionError, match=complaint):
        graph.Session(edited, [operator], SessionOptions(optype_black_list=op))


def test_a_launch_gets_only_the_sessions_cores(edited, operator, declare, images):
    def run(operator, **options):
        session = graph.Session(edited, [operator], SessionOptions(**options))
        session.run("score", {"image": images})
        return session.operator_runs["centre"][0]

    with pytest.raises(KernelError, match="launch"):
        run(operator, core_num=4)
    blocks = declare(("bang.UNION2, 8", "bang.BLOCK, 16"))
    assert run(blocks, core_num=4).cycles > 2 * run(blocks, core_num=16).cycles
    assert run(blocks, core_version="mlu370").launches[0].device.name == "mlu370"
    with pytest.raises(graph.SessionError, match="one core"):
        run(blocks, core_num=1)
    assert run(declare(("bang.UNION2, 8", "bang.BLOCK, 1")), core_num=1).cycles > run(blocks, core_num=4).cycles


def test_data_parallelism_deals_out_the_batch(edited, operator, images):
    session = graph.Session(edited, [operator], SessionOptions(data_parallelism=2))
    whole = graph.Session(edited, [operator]).run("centre", {"image": images})
    np.testing.assert_array_equal(session.run("centre", {"image": images}), whole)
    assert [len(run.outputs[0]) for run in session.operator_runs["centre"]] == [2, 2]
    with pytest.raises(graph.SessionError, match="does not divide the batch"):
        session.run("centre", {"image": images[:3]})


@pytest.mark.slow
def test_an_offline_model_runs_in_a_new_process(model, edit, slot, operator, shapes, images, tmp_path):
    quantised = graph.quantise(model, graph.QuantisationConfig.parse("int_op_list = Conv"), images).graph
    options = SessionOptions(core_num=8, optype_black_list="Tanh", save_offline_model=tmp_path / "离线 模型.offline")
    session = graph.Session(graph.apply_edit(quantised, edit, slot, [operator], shapes), [operator], options)
    np.save(tmp_path / "in.npy", images)
    script = (
        "import sys, numpy as np; from labkit import graph; model = graph.load_offline_model(sys.argv[1]); "
        "np.save('out.npy', model.run('score', {'image': np.load('in.npy')})); "
        f"print(model.price({shapes}).seconds)"
    )
    command = [sys.executable, "-c", script, options.save_offline_model]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stderr, float(done.stdout)) == ("", session.price(shapes).seconds)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), session.run("score", {"image": images}))


def test_damaged_and_newer_offline_models_are_refused(model, tmp_path):
    path = graph.Session(model).save(tmp_path / "model.offline")
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        manifest, stored = json.loads(archive.read("model.json")), archive.read("graph.pb")
    for change, complaint in [({"version": 2}, "version 2.*Upgrade"), ({"operators": 7}, "damaged")]:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model.json", json.dumps(manifest | change))
            archive.writestr("graph.pb", stored)
        with pytest.raises(graph.GraphError, match=complaint):
            graph.load_offline_model(path)
    for content in (whole[:-40], stored, whole[:900] + b"\xff\0" + whole[902:]):
        path.write_bytes(content)
        with pytest.raises(graph.GraphError, match="damaged"):
            graph.load_offline_model(path)


def test_an_offline_model_may_not_read_files(build, tmp_path):
    path = graph.Session(build(lambda input: tf.io.read_file("notes.txt", name="peek"))).save(tmp_path / "a.offline")
    with pytest.raises(graph.GraphError, match="'peek' is a ReadFile"):
        graph.load_offline_model(path)
