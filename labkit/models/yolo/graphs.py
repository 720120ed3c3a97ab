"""YOLO as a frozen TensorFlow graph: a Darknet network, then the stock nodes that students replace."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from labkit.graph.tf import GraphDef, tf
from labkit.models import darknet
from labkit.models.yolo import architectures
from labkit.models.yolo.detection import CONFIDENCE_THRESHOLD, HEADER, MOST_BOXES, NMS_THRESHOLD, ROW, Layout

OUTPUT = "detections"
OPERATOR_INPUTS = 3


@dataclass(frozen=True, eq=False)
class Detector:
    """A whole model, for one picture at a time."""

    graph: GraphDef
    layout: Layout
    replaceable: tuple[str, ...]
    """The nodes from the heads to the detections."""

    @property
    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        return {darknet.INPUT: (1, self.layout.height, self.layout.width, 3)}

    @property
    def roles(self) -> dict[str, Any]:
        """What each ${role} of an answer stands for. The operator has three inputs, so a last head may repeat."""
        heads, values = [head.node for head in self.layout.heads], self.layout.attributes()
        return {
            "input": darknet.INPUT,
            "heads": (heads + heads[-1:] * OPERATOR_INPUTS)[:OPERATOR_INPUTS],
            "postprocess": list(self.replaceable),
            "output": OUTPUT,
            "height": self.layout.height,
            "width": self.layout.width,
            "classes": self.layout.classes,
            "head_count": len(heads),
            "anchors_per_head": values["maskGroupNum"],
            "head_widths": values["inputWs"],
            "head_heights": values["inputHs"],
            "anchors": values["biases"],
        }


def detector(network: darknet.Network) -> Detector:
    height, width, channels = network.input_shape
    kinds = {(len(head.anchors), head.classes) for head in network.heads}
    if len(kinds) != 1 or len(network.heads) > OPERATOR_INPUTS or channels != 3:
        raise darknet.DarknetError(
            f"This lab needs a network for RGB pictures with 1 to {OPERATOR_INPUTS} [yolo] layers, all with the same "
            "number of anchors and of classes."
        )
    if not all(head.is_plain for head in network.heads):
        raise darknet.DarknetError("This lab decodes boxes as YOLOv3 does: no [yolo] may set scale_x_y or new_coords.")
    layout = Layout(height, width, network.heads)
    with tf.Graph().as_default() as graph:
        heads = [
            tf.compat.v1.placeholder(tf.float32, shape, name=head.node)
            for head, shape in zip(layout.heads, layout.shapes(), strict=True)
        ]
        with tf.name_scope("postprocess"):
            packed = _suppressed(*_decoded(heads, layout))
        tf.concat(packed, 1, name=OUTPUT)
    added = [node for node in graph.as_graph_def().node if node.op != "Placeholder"]
    network.graph.node.extend(added)
    return Detector(network.graph, layout, tuple(node.name for node in added if node.op != "Const"))


@functools.cache
def textbook_detector() -> Detector:
    """YOLOv3 with shapes for weights. Every edition and model takes its simulated latency from it."""
    return detector(darknet.build(darknet.parse_cfg(architectures.yolov3(architectures.DARKNET_53)), None, batch=1))


def _decoded(heads: list[Any], layout: Layout) -> tuple[Any, Any]:
    raw = tf.concat([tf.reshape(head, (1, -1, 5 + layout.classes)) for head in heads], 1)
    position, size, objectness, classes = tf.split(raw, [2, 2, 1, layout.classes], axis=2)
    priors = layout.priors()
    centre = (tf.sigmoid(position) + priors[:, :2]) * priors[:, 2:4]
    reach = tf.exp(size) * (priors[:, 4:] / 2)
    boxes = tf.raw_ops.ClipByValue(
        t=tf.concat([centre - reach, centre + reach], 2), clip_value_min=0.0, clip_value_max=1.0
    )
    return boxes, tf.sigmoid(classes) * tf.sigmoid(objectness)


def _suppressed(boxes: Any, scores: Any) -> list[Any]:
    """The header and the rows."""
    boxes, scores, classes, count = tf.image.combined_non_max_suppression(
        tf.expand_dims(boxes, 2), scores, MOST_BOXES, MOST_BOXES, NMS_THRESHOLD, CONFIDENCE_THRESHOLD, clip_boxes=False
    )
    rows = tf.concat([tf.stack([classes, scores], 2), boxes], 2)
    rows = tf.pad(rows, [[0, 0], [0, 0], [1, 0]])  # the picture's number in the batch
    header = tf.pad(tf.reshape(tf.cast(count, tf.float32), (1, 1)), [[0, 0], [0, HEADER - 1]])
    return [header, tf.reshape(rows, (1, ROW * MOST_BOXES))]
