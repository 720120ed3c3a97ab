import numpy as np
import pytest

import labkit
from labkit import labs
from labkit.paths import course_files


@pytest.fixture(scope="module")
def answer():
    return labkit.load(course_files("solutions") / "ladder" / "sbc-mlu" / "90.py")


@pytest.fixture(scope="module")
def bench():
    return labs.workbench("sbc-mlu")


@pytest.fixture(scope="module")
def quantised(bench, answer):
    return bench.stock.quantised(answer["QUANTISATION"])


@pytest.fixture(scope="module")
def edited(quantised, answer):
    return quantised.edited(answer["GRAPH_EDIT"], answer["OPERATOR"])


def test_the_edit_swaps_the_nodes_and_changes_no_output(bench, quantised, edited):
    assert 'op: "Split"' in quantised.show() and "SBC" not in quantised.show()
    assert 'op: "SBC"' in edited.show() and "Split" not in edited.show()
    sample = bench.samples[0]
    for before, after in zip(quantised.run(sample), edited.run(sample), strict=True):
        assert np.array_equal(before, after)
    assert not np.array_equal(bench.stock.run(sample)[0], edited.run(sample)[0])


def test_a_picture_of_ones_own_is_a_sample_too(bench, edited):
    sample = bench.samples[0]
    assert len(edited.predict(sample.image).boxes) == len(edited.predict(sample).boxes) > 0


def test_the_saving_is_the_stock_nodes_time_less_the_kernels(bench, quantised, edited):
    before, after = quantised.latency(), edited.latency()
    stock_nodes = sum(node.seconds for node in before.nodes if node.name in bench.replaceable)
    [kernel] = [node.seconds for node in after.nodes if node.op == "SBC"]
    assert before.seconds - after.seconds == pytest.approx(stock_nodes - kernel)


def test_latency_follows_the_device_in_force(quantised):
    usual = quantised.latency()
    with labkit.device("mlu370"):
        assert quantised.latency().seconds < usual.seconds


def test_accuracy_is_the_editions_own_with_a_cold_cache_and_a_warm_one(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_CACHE", str(tmp_path))
    ran = []
    cold, warm = (bench.stock.accuracy(progress=ran.append) for _ in range(2))
    assert cold == warm == bench.edition.evaluate().hmean
    assert ran == list(range(len(bench.samples)))


def test_steps_out_of_order_are_refused(edited, answer):
    with pytest.raises(labkit.LabkitError, match="Start from the stock model"):
        edited.quantised(answer["QUANTISATION"])
    with pytest.raises(labkit.LabkitError, match="edited already"):
        edited.edited(answer["GRAPH_EDIT"], answer["OPERATOR"])
