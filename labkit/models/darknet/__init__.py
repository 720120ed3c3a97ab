"""Darknet models, read into frozen TensorFlow graphs.

    network = darknet.read("yolov3-tiny.cfg", "yolov3-tiny.weights")
    network.graph, network.input_shape, network.heads

Importing this package does not import TensorFlow; reading a model does.
"""

from labkit.models.darknet.cfg import DarknetError, parse_cfg
from labkit.models.darknet.facts import Outline
from labkit.models.darknet.layers import Head
from labkit.models.darknet.network import INPUT, Network, build, read
from labkit.models.darknet.weights import Weights

__all__ = ["INPUT", "DarknetError", "Head", "Network", "Outline", "Weights", "build", "parse_cfg", "read"]
