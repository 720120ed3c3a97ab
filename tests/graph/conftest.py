import numpy as np
import pytest

from labkit import graph
from labkit.compiler.cells import Cell
from labkit.graph.tf import session_config, tf

# Subtracts 3, 2 and 1 from the channels, one element at a time, and multiplies by the attribute `gain`.
OPERATOR_SOURCE = """
import numpy as np
from labkit import bang

@bang.kernel
def centre(source, result, count, gain):
    for i in range(bang.taskId, count, bang.taskDim):
        result[i] = (source[i] - (3 - i % 3)) * gain

@bang.host
def launch(input, output, gain):
    centre[bang.UNION2, 8](input, output, input.size, gain)

@bang.host
def shape(input, gain):
    return input.shape

OPERATOR = {"name": "Centre", "inputs": {"input": "float16"}, "outputs": {"output": "float16"},
            "attrs": {"gain": 1.0}, "shape": shape, "launch": launch}
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def load_source():
    from labkit.loading import load_cells

    return lambda text: load_cells([Cell(text, "cell 1")])


@pytest.fixture(scope="session")
def declare(load_source):
    """The operator above, with pieces of its source replaced."""
    from labkit.runtime.operator import Operator

    def make(*changes):
        text = OPERATOR_SOURCE
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        return Operator.declare(load_source(text)["OPERATOR"])

    return make


@pytest.fixture(scope="session")
def operator(declare):
    return declare()


@pytest.fixture(scope="session")
def build():
    """The GraphDef of what a function builds from `input`, which makes a named placeholder."""

    def make(function):
        with tf.Graph().as_default() as built:
            function(lambda name, shape, dtype="float32": tf.compat.v1.placeholder(dtype, shape, name))
        return built.as_graph_def()

    return make


@pytest.fixture(scope="session")
def plain_run():
    """Runs a graph in TensorFlow alone."""

    def run(model, fetch, **feeds):
        with tf.Graph().as_default():
            tf.import_graph_def(model, name="")
            with tf.compat.v1.Session(config=session_config()) as session:
                return session.run(f"{fetch}:0", {f"{name}:0": value for name, value in feeds.items()})

    return run


@pytest.fixture
def model(build):
    """A toy EAST: half input, Split, three Subs, Concat, and two convolutions."""
    random = np.random.default_rng(1)

    def network(input):
        channels = tf.split(input("image", (None, 8, 16, 3), tf.float16), 3, axis=3, name="split")
        subs = [tf.subtract(channel, 3 - index, name=f"sub_{index}") for index, channel in enumerate(channels)]
        wide = tf.cast(tf.concat(subs, 3, name="concat"), tf.float32, name="wide")
        first = tf.constant(random.normal(size=(3, 3, 3, 8)) / 100, tf.float32, name="first")
        second = tf.constant(random.normal(size=(1, 1, 8, 4)), tf.float32, name="second")
        hidden = tf.nn.relu(tf.nn.conv2d(wide, first, 1, "SAME", name="conv_1"), name="relu")
        tf.tanh(tf.nn.conv2d(hidden, second, 1, "SAME", name="conv_2") / 20, name="score")

    return build(network)


@pytest.fixture
def slot():
    roles = {"input": "image", "split": "split", "subs": ["sub_0", "sub_1", "sub_2"], "concat": "concat", "gain": 2}
    return graph.Slot(["split", *roles["subs"], "concat"], roles)


@pytest.fixture
def edit():
    return {
        "remove": ["${split}", "${subs}", "${concat}"],
        "add": [{"name": "centre", "op": "Centre", "inputs": ["${input}"], "attrs": {}}],
        "rewire": {"${concat}": "centre"},
    }


@pytest.fixture
def shapes():
    return {"image": (1, 8, 16, 3)}


@pytest.fixture
def edited(model, edit, slot, operator, shapes):
    return graph.apply_edit(model, edit, slot, [operator], shapes)


@pytest.fixture
def images():
    return np.random.default_rng(2).integers(0, 256, (4, 8, 16, 3), np.uint8)
