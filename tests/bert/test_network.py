"""The model against Hugging Face's own implementation, and what is done to it: quantising, fusing and training."""

import json
from pathlib import Path

import numpy as np
import pytest

from labkit import LabkitError, graph
from labkit.graph.tf import tf
from labkit.models import bert
from labkit.models.bert import network

RECORDED = json.loads(Path(__file__).with_name("transformers.json").read_text(encoding="utf-8"))


def agrees_with_transformers(checkpoint, recorded):
    windows = checkpoint.tokeniser.windows(bert.Question(recorded["question"], recorded["paragraph"]), bert.WINDOWING)
    feeds, count = checkpoint.tokeniser.feeds(windows, 128), len(recorded["logits"])
    assert windows[0].tokens == recorded["input_ids"]
    assert feeds["segment_ids"][0, :count].tolist() == recorded["segment_ids"]
    weights = checkpoint.weights()
    in_float32 = network.Network(checkpoint.architecture, lambda name, _: tf.constant(weights[name]), 128, tf.float32)
    np.testing.assert_allclose(in_float32.logits(*feeds.values())[0, :count], recorded["logits"], atol=2e-4)
    with graph.Session(network.frozen_graph(checkpoint.architecture, weights, 128)) as session:
        np.testing.assert_allclose(session.run(bert.LOGITS, feeds)[0, :count], recorded["logits"], atol=0.06)


def test_the_small_model_agrees_with_transformers(edition):
    agrees_with_transformers(edition.checkpoint, RECORDED["builtin"])


@pytest.mark.slow
def test_bert_base_agrees_with_transformers(published):
    agrees_with_transformers(bert.Checkpoint(published), RECORDED["full"])


def test_the_small_model_is_small_and_answers_questions_that_it_has_not_seen(bench):
    assert sum(path.stat().st_size for path in bench.edition.checkpoint.files()) < 4_000_000
    assert bench.stock.accuracy() >= 0.85


def test_int16_keeps_the_accuracy_and_int8_does_not(bench):
    coarse = bench.stock.quantised(bench.reference_quantisation.replace("int16", "int8"))
    assert bench.reference.accuracy() >= 0.99 * bench.stock.accuracy()
    assert coarse.accuracy() < 0.931 * bench.reference.accuracy()


def test_the_fused_kernel_computes_the_same_layers(bench):
    """Nine windows: an odd batch, and one more than the clusters take at once."""
    feeds = next(bench.edition.batches(bench.samples, size=9))
    fused = bench.reference.fused()
    assert sum(node.op == "MLUEncoderLayer" for node in fused.graph.node) == 4
    assert not any(node.op == "Softmax" for node in fused.graph.node)
    with graph.Session(fused.graph, fused.operators) as session:
        difference = session.run(bert.LOGITS, feeds) - bench.edition.run_float(feeds)
    assert np.abs(difference[feeds["input_mask"] == 1]).mean() < 0.03


def test_fusing_needs_every_layer_quantised(bench):
    with pytest.raises(LabkitError, match="after quantising"):
        bench.stock.fused()
    with pytest.raises(LabkitError, match="FC, BatchMatMul"):
        bench.stock.quantised("int_op_list = FC\nnum_runs = 1").fused()


def test_each_of_the_four_ways_is_faster_than_the_one_before(bench, answer, define):
    best = define(answer())
    ways = [
        bench.stock.latency({"optype_black_list": "*"}),
        bench.reference.latency({"optype_black_list": "BatchMatMulV2"}),
        bench.reference.edited(best.GRAPH_EDIT, best.OPERATOR).latency(best.SESSION),
        bench.reference.fused().latency(),
    ]
    times = [way.seconds for way in ways]
    assert times == sorted(times, reverse=True)
    on_host = [{node.op for node in way.nodes if node.placement == "host"} for way in ways[1:]]
    assert on_host == [{"BatchMatMulV2"}, set(), set()]
    assert sum(node.op == "MLUBatchMatMulV2" for node in ways[2].nodes) == 24


@pytest.mark.slow
def test_fine_tuning_teaches_a_new_kind_of_question(edition, tmp_path):
    unseen = bert.stories.questions("evaluation", 16, kinds=["price"])
    lesson = bert.stories.questions("fine-tuning", 100, kinds=["price"])
    losses = bert.fine_tune(edition.checkpoint, lesson, tmp_path / "tuned", steps=25)
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) / 3
    assert edition.evaluate(unseen).f1 < 0.3
    assert bert.edition(model=tmp_path / "tuned").evaluate(unseen).f1 > 0.7
    with pytest.raises(LabkitError, match="is there already"):
        bert.fine_tune(edition.checkpoint, lesson, tmp_path / "tuned")


def test_the_textbooks_file_quantises_bert_on_a_squad_file(bench, tmp_path):
    question = bench.samples[0]
    entry = {"id": "1", "question": question.text, "answers": [{"text": question.answers[0], "answer_start": 0}]}
    squad = {"data": [{"paragraphs": [{"context": question.paragraph, "qas": [entry]}]}]}
    (tmp_path / "dev.json").write_text(json.dumps(squad), encoding="utf-8-sig")
    (tmp_path / "vocab.txt").write_text("\n".join(bench.edition.checkpoint.tokeniser.vocabulary), newline="\r\n")
    graph.save_graph(bench.stock.graph, tmp_path / "bert.pb")
    (tmp_path / "bert.ini").write_text(
        "[data]\nvocab_file = .\\vocab.txt\ndata_list = dev.json\nseq_length = 128\ndoc_stride = 128\n"
        "max_query_length = 64\ndo_lower_case = True\niters = 4\n"
        "[model]\ninput_nodes = input_ids, input_mask, segment_ids\noutput_nodes = logits\nlayer_num = 4\n"
        "original_models_path = bert.pb\nsave_model_path = bert_int16.pb\n"
        "[config]\nquantization_type = int16\nint_op_list = FC, BatchMatMul\n"
    )
    quantised = graph.quantise_file(tmp_path / "bert.ini", bert.calibration_samples)
    assert len(quantised.layers) == 4 * 8 + 1
    with graph.Session(graph.load_graph(tmp_path / "bert_int16.pb")) as session:
        assert bench.decode([session.run(bert.LOGITS, bench.feeds(question))], question).text == question.answers[0]


@pytest.mark.slow
def test_bert_base_answers_squad(real_data, published):
    full = bert.edition("full")
    assert full.evaluate(full.evaluation_questions(400)).f1 >= 0.80
