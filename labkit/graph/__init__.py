"""Frozen TensorFlow graphs on the simulated MLU: load, quantise, edit, run and price them.

Graphs are plain `GraphDef` messages, and no function changes the one it is given. A tensor is named "node" or
"node:1". Every refusal is a `GraphError` (`EditError`, `QuantisationError`, `SessionError`); a fault in a kernel stays
a `KernelError`. TensorFlow is imported on first use.

    from labkit import graph

    stock = graph.load_graph("east.pb")                    # or .pbtxt; also save_graph and convert_graph
    print(graph.show_nodes(stock, ["split", "concat"]))    # pbtxt, without the weights
    roles = {"input": "image", "split": "split", "subs": ["sub_0", "sub_1", "sub_2"], "concat": "concat",
             "outputs": ["score", "geometry"], "height": 672, "width": 1280}

    # Quantise. Samples are RGB uint8 images, which [preprocess] prepares, or ready feeds ({tensor: array}).
    config = graph.QuantisationConfig.parse(QUANTISATION, roles)   # .digest, .bits, .inputs, .outputs, .sample_count
    quantised = graph.quantise(stock, config, samples, cache=graph.DiskCache("quantised"))  # opens no path of the text
    quantised.graph, quantised.layers, quantised.report()
    graph.quantise_file("east_int8.ini")                   # reads and writes the paths that the file names

    # Edit. The slot is the only part of the graph that the edit may swap.
    slot = graph.Slot(nodes=["split", "sub_0", "sub_1", "sub_2", "concat"], roles=roles)
    shapes = {"image": (1, 672, 1280, 3)}
    edited = graph.apply_edit(quantised.graph, GRAPH_EDIT, slot, [operator], shapes)

    # Run. Any tensor can be fetched (run up to it) or fed (run from it).
    options = graph.SessionOptions.parse(SESSION)          # fields are named like the keys
    with graph.Session(edited, [operator], options) as session:
        score, geometry = session.run(["score", "geometry"], {"image": batch})
        session.operator_runs                              # {node name: [OperatorRun]} of the last run
        # The same result, but what follows the cut is looked up by the cut's bytes. The default cut is the outputs
        # of the custom nodes. Names are no part of the key, so an unedited graph cut at "concat" shares the entries.
        session.run_cached(["score", "geometry"], {"image": batch}, graph.DiskCache("outputs"), cut=None)
        session.save("east.offline")
    graph.load_offline_model("east.offline").run("score", {"image": batch})

    # Price, from shapes alone. With `quantisation`, a float graph is priced as if it had been quantised. Each custom
    # node is launched once on generated values, unless `operator_seconds` has a time for its name or op type.
    skeleton = graph.without_weights(stock)
    latency = graph.price(graph.apply_edit(skeleton, GRAPH_EDIT, slot, [operator], shapes), shapes, [operator], options,
                          quantisation=config, operator_seconds={"SBC": operator_run.seconds})
    latency.seconds, latency.milliseconds, latency.table()
    for node in latency.nodes:
        node.name, node.op, node.placement, node.seconds, node.note    # placement: "mlu", "host" or "pcie"

`DiskCache(name, limit_bytes)` has `get(key) -> dict[str, ndarray] | None` and `put(key, arrays)`;
`content_key(*parts)` makes a key from text, bytes and arrays, and `graph_digest(graph)` one from a graph.
"""

from labkit.graph.cache import DiskCache, content_key, graph_digest
from labkit.graph.config import QuantisationConfig
from labkit.graph.edit import Slot, apply_edit
from labkit.graph.errors import EditError, GraphError, QuantisationError, SessionError
from labkit.graph.files import convert_graph, load_graph, save_graph, show_nodes, without_weights
from labkit.graph.options import SessionOptions
from labkit.graph.pricing import Latency, NodeCost, price
from labkit.graph.quantiser import Quantised, quantise, quantise_file
from labkit.graph.session import Session, load_offline_model

__all__ = [
    "DiskCache",
    "EditError",
    "GraphError",
    "Latency",
    "NodeCost",
    "QuantisationConfig",
    "QuantisationError",
    "Quantised",
    "Session",
    "SessionError",
    "SessionOptions",
    "Slot",
    "apply_edit",
    "content_key",
    "convert_graph",
    "graph_digest",
    "load_graph",
    "load_offline_model",
    "price",
    "quantise",
    "quantise_file",
    "save_graph",
    "show_nodes",
    "without_weights",
]
