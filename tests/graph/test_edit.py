import contextlib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from labkit import graph
from labkit.graph.tf import tf


def new(name="centre", inputs=("${input}",), **fields):
    return {"name": name, "op": "Centre", "inputs": list(inputs), **fields}


def test_only_the_slot_changes(model, edit, slot, operator, shapes):
    untouched = model.SerializeToString(deterministic=True)
    after = {node.name: node for node in graph.apply_edit(model, edit, slot, [operator], shapes).node}
    before = {node.name: node for node in model.node}
    assert {name.split("/")[0] for name in before.keys() - after.keys()} == set(slot.nodes)
    assert [name for name in after if after[name] != before.get(name)] == ["centre", "wide"]
    assert (after["centre"].op, after["centre"].input, after["wide"].input) == ("Centre", ["image"], ["centre"])
    assert model.SerializeToString(deterministic=True) == untouched


WRONG = {
    "drops a layer": ({"remove": ["${split}", "${subs}", "${concat}", "relu"]}, "'relu' must stay"),
    "drops weights": ({"remove": ["${split}", "${subs}", "${concat}", "first"]}, "'first' must stay"),
    "leaves a part": ({"remove": ["${split}", "${concat}"]}, "lacks 'sub_0', 'sub_1', 'sub_2'"),
    "removes nothing real": ({"remove": ["splt"]}, "Did you mean 'split'"),
    "bypasses a layer": ({"rewire": {"${concat}": "centre", "relu": "centre"}}, "not of 'relu'"),
    "changes weights": ({"rewire": {"${concat}": "centre", "first": "centre"}}, "not of 'first'"),
    "bypasses the operator": ({"rewire": {"${concat}": "${input}"}}, "must read one of the new nodes"),
    "forgets to rewire": ({"rewire": {}}, "Node 'wide' still reads 'concat'"),
    "rewires twice": ({"rewire": {"concat": "centre", "concat:0": "centre"}}, "twice"),
    "rewires a list to one": ({"rewire": {"${subs}": "centre"}}, "pairs 3"),
    "no such output": ({"rewire": {"${concat}": "centre:1"}}, "has 1 output"),
    "stock op": ({"add": [new(op="Identity")]}, "'centre'.*TensorFlow's own"),
    "undeclared op": ({"add": [new(op="SBC")]}, "'centre'.*not declared"),
    "adds nothing": ({"add": []}, "is empty"),
    "dangling input": ({"add": [new(inputs=["imag"])]}, "'centre' reads 'imag', which is not in the graph"),
    "removed input": ({"add": [new(inputs=["concat"])]}, "'centre' reads 'concat', which is removed"),
    "fed from elsewhere": ({"add": [new(inputs=["relu"])]}, "'centre' reads 'relu'.*may read 'image'"),
    "control input": ({"add": [new(inputs=["image", "^relu"])]}, r"'centre'.*\^relu"),
    "too many inputs": ({"add": [new(inputs=["image", "image"])]}, "'centre' has 2 inputs"),
    "unused node": ({"add": [new(), new("spare")]}, "Nothing uses the new node 'spare'"),
    "cycle": ({"add": [new(inputs=["other"]), new("other", ["centre"])]}, "'other' is in a cycle"),
    "name used twice": ({"add": [new(), new()]}, "already a node named 'centre'"),
    "name of a layer": ({"add": [new("relu")]}, "already a node named 'relu'"),
    "odd name": ({"add": [new("a b")]}, "'a b' needs a name"),
    "unknown key": ({"rewrite": {}}, "Did you mean 'rewire'"),
    "unknown node key": ({"add": [new(input=[])]}, "'centre' has the unknown key 'input'"),
    "unknown role": ({"add": [new(inputs=["${inputs}"])]}, "'centre'.*no role 'inputs'"),
    "unknown attribute": ({"add": [new(attrs={"gian": 2})]}, "'centre' sets 'gian'"),
    "attribute of another kind": ({"add": [new(attrs={"gain": "two"})]}, "'centre' sets 'gain' to 'two'"),
    "huge attribute": ({"add": [new(attrs={"gain": 10**5000})]}, "a huge number"),
    "too many nodes": ({"add": [new()] * 17}, "the limit is 16"),
    "too many names": ({"remove": ["${subs}"] * 1000}, "the limit is 1,024"),
    "long name": ({"remove": ["x" * 10**6]}, "the limit is 512"),
    "nesting": ({"remove": [[["split"]]]}, "a list where"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_edit_is_named(model, edit, slot, operator, shapes, case):
    change, complaint = WRONG[case]
    with pytest.raises(graph.EditError, match=complaint):
        graph.apply_edit(model, edit | change, slot, [operator], shapes)


@pytest.mark.parametrize(
    ("old", "changed", "complaint"),
    [
        ("return input.shape", "return (1, 8, 48)", r"'centre' gives float16 \[1, 8, 48\], but 'concat'"),
        ('"output": "float16"', '"output": "float32"', "'centre' gives float32"),
        ('"input": "float16"', '"input": "float32"', "'centre' reads 'image', which is float16"),
        ('"Centre"', '"Sub"', "already has an op 'Sub'"),
    ],
)
def test_an_operator_that_does_not_fit(model, edit, slot, declare, shapes, old, changed, complaint):
    with pytest.raises(graph.GraphError, match=complaint):
        graph.apply_edit(model, edit, slot, [declare((old, changed))], shapes)


def test_one_edit_fills_many_slots_and_a_result_keeps_its_name(build, operator):
    def network(input):
        tf.negative(tf.negative(input("x", (1, 3), tf.float16), name="a"), name="b")

    slots = [graph.Slot([name], {"old": name, "input": source}, f"{name}/") for name, source in ("ax", "ba")]
    edit = {"remove": ["${old}"], "add": [new()], "rewire": {"${old}": "centre"}}
    edited = graph.apply_edit(build(network), edit, slots, [operator], {"x": (1, 3)})
    assert [node.name for node in edited.node] == ["x", "a/centre", "b/centre", "b"]
    assert graph.Session(edited, [operator]).run("b", {"x": [[9, 9, 9]]}).tolist() == [[3, 5, 7]]


def test_a_quantised_layer_is_replaced_whole_and_all_its_inputs_must_be_read(build, declare):
    model = build(lambda input: tf.matmul(*(input(name, (1, 3, 3), tf.float16) for name in "ab"), name="product"))
    ones = np.ones((1, 3, 3))
    model = graph.quantise(model, graph.QuantisationConfig.parse("int_op_list=BatchMatMul"), [{"a": ones, "b": ones}])
    pair = declare(
        ('{"input": "float16"}', '{"input": "float16", "other": "float16"}'),
        ("def launch(input,", "def launch(input, other,"),
        ("def shape(input,", "def shape(input, other,"),
    )

    def apply(inputs):
        edit = {"remove": ["product"], "add": [new(inputs=inputs)], "rewire": {"product": "centre"}}
        return graph.apply_edit(model.graph, edit, graph.Slot(["product"]), [pair], dict.fromkeys("ab", ones.shape))

    assert [node.name for node in apply("ab").node] == ["a", "b", "centre", "product"]
    with pytest.raises(graph.EditError, match="read 'b', so a new node must"):
        apply("aa")


WORDS = st.sampled_from(["${input}", "${subs}", "${gain}", "centre", "Centre", "relu", "name", "gain", "$", ":", ""])
LITERALS = st.recursive(
    WORDS | st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.integers(), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(key=st.sampled_from(["remove", "add", "rewire", "name", "op", "inputs", "attrs"]), literal=LITERALS)
def test_any_literal_is_refused_or_swaps_only_the_slot(model, edit, slot, operator, shapes, key, literal):
    changed = edit | ({key: literal} if key in edit else {"add": [new() | {key: literal}]})
    with contextlib.suppress(graph.EditError):
        names = {node.name for node in graph.apply_edit(model, changed, slot, [operator], shapes).node}
        assert names - {"centre"} == {node.name for node in model.node if node.name.split("/")[0] not in slot.nodes}
