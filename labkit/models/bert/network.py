"""BERT for question answering in TensorFlow's ops, for the frozen graph and for training alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.graph.nodes import blank_constant
from labkit.graph.tf import GraphDef, tf
from labkit.models.bert.checkpoint import Architecture, Weights
from labkit.models.bert.windows import INPUTS

LOGITS = "logits"
"""The graph's output: for each token, how likely the answer is to start there and to end there."""
MASK = "mask/penalty"
MASKED = -10_000.0  # added to the score of a padding token

Tensor = Any


@dataclass(frozen=True)
class Product:
    """One BatchMatMulV2 node: half tensors of [batch, heads, rows, columns]."""

    name: str
    left: str
    right: str
    adj_y: bool


def layer_boundaries(architecture: Architecture) -> list[str]:
    """The states that go into the first encoder layer, and then those that come out of each."""
    return ["embeddings/output", *(f"layer_{index}/output" for index in range(architecture.num_hidden_layers))]


def products(architecture: Architecture) -> list[Product]:
    """Two in each layer: queries times keys, and the resulting shares times the values."""
    return [
        Product(f"{scope}/{name}", f"{scope}/{left}", f"{scope}/{right}", adj_y)
        for scope in (f"layer_{index}/attention" for index in range(architecture.num_hidden_layers))
        for name, left, right, adj_y in (("scores", "query", "key", True), ("context", "shares", "value", False))
    ]


def frozen_graph(architecture: Architecture, weights: Weights | None, seq_length: int) -> GraphDef:
    """The model in half precision. Without weights, each is a Const with a shape only, which is enough to price."""
    shapes = dict(architecture.weight_shapes())

    def constant(name: str, kind: Any) -> Tensor:
        path = "_".join(name.split(".")[-2:])
        if weights is not None:
            return tf.constant(weights[name].astype(kind.as_numpy_dtype, copy=False), name=path)
        empty = blank_constant(path, shapes[name], np.dtype(kind.as_numpy_dtype)).attr["value"].tensor
        return tf.raw_ops.Const(value=empty, dtype=kind, name=path)

    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(tf.int32, (None, seq_length), name=name) for name in INPUTS]
        Network(architecture, constant, seq_length, tf.float16).logits(*inputs)
    return graph.as_graph_def()


@dataclass(frozen=True)
class Network:
    """States are [batch x tokens, width]. Each normalisation is done in float32, as its squares would overflow half."""

    architecture: Architecture
    weight: Callable[[str, Any], Tensor]  # from Hugging Face's name and a type
    seq_length: int
    dtype: Any

    def logits(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        """[batch, tokens, 2] in float32."""
        with tf.name_scope("mask"):
            hidden = 1 - tf.cast(tf.reshape(mask, [-1, 1, 1, self.seq_length]), self.dtype)
            penalty = tf.multiply(hidden, MASKED, name="penalty")
        with tf.name_scope("embeddings"):
            states = tf.identity(self._embedded(ids, segments), "output")
        for index in range(self.architecture.num_hidden_layers):
            with tf.name_scope(f"layer_{index}"):
                states = tf.identity(self._layer(f"bert.encoder.layer.{index}", states, penalty), "output")
        logits = tf.cast(self._dense("answer", "qa_outputs", states), tf.float32)
        return tf.reshape(logits, [-1, self.seq_length, 2], LOGITS)

    def _embedded(self, ids: Tensor, segments: Tensor) -> Tensor:
        words, places, types = (
            self.weight(f"bert.embeddings.{name}_embeddings.weight", self.dtype)
            for name in ("word", "position", "token_type")
        )
        total = tf.gather(words, ids) + tf.gather(types, segments) + places[: self.seq_length]
        return self._normalised("bert.embeddings", tf.reshape(total, [-1, self.architecture.hidden_size]))

    def _layer(self, layer: str, states: Tensor, penalty: Tensor) -> Tensor:
        with tf.name_scope("attention"):
            attended = self._attention(f"{layer}.attention", states, penalty)
            states = self._normalised(f"{layer}.attention.output", attended + states)
        with tf.name_scope("feed_forward"):
            inner = self._dense("widen", f"{layer}.intermediate.dense", states)
            inner = (tf.math.erf(inner * math.sqrt(0.5)) + 1) * 0.5 * inner
            return self._normalised(f"{layer}.output", self._dense("narrow", f"{layer}.output.dense", inner) + states)

    def _attention(self, attention: str, states: Tensor, penalty: Tensor) -> Tensor:
        sizes = self.architecture
        by_head = [-1, self.seq_length, sizes.num_attention_heads, sizes.head_size]
        query, key, value = (
            tf.transpose(
                tf.reshape(self._dense(f"to_{name}", f"{attention}.self.{name}", states), by_head),
                [0, 2, 1, 3],
                name=name,
            )
            for name in ("query", "key", "value")
        )
        scores = tf.raw_ops.BatchMatMulV2(x=query, y=key, adj_y=True, name="scores")
        shares = tf.raw_ops.Softmax(logits=scores * sizes.head_size**-0.5 + penalty, name="shares")
        context = tf.raw_ops.BatchMatMulV2(x=shares, y=value, name="context")
        merged = tf.reshape(tf.transpose(context, [0, 2, 1, 3]), [-1, sizes.hidden_size])
        return self._dense("merge", f"{attention}.output.dense", merged)

    def _dense(self, scope: str, name: str, source: Tensor) -> Tensor:
        with tf.name_scope(scope):
            product = tf.raw_ops.MatMul(a=source, b=self.weight(f"{name}.weight", self.dtype), transpose_b=True)
            return tf.nn.bias_add(product, self.weight(f"{name}.bias", self.dtype))

    def _normalised(self, name: str, source: Tensor) -> Tensor:
        with tf.name_scope("normalise"):
            wide = tf.cast(source, tf.float32)
            centred = wide - tf.reduce_mean(wide, axis=1, keepdims=True)
            variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
            gain, shift = (self.weight(f"{name}.LayerNorm.{part}", tf.float32) for part in ("weight", "bias"))
            return tf.cast(
                centred * tf.math.rsqrt(variance + self.architecture.layer_norm_eps) * gain + shift, self.dtype
            )
