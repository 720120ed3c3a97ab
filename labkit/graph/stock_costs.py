"""What one stock node costs, on the card and on the host."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import ClassVar

from labkit.graph import op_table
from labkit.graph.kernel_costs import Product, product_cycles, streaming_cycles, strided_cycles
from labkit.graph.nodes import Nodes, Shape, attribute_of, constant_value, data_inputs, node_of
from labkit.graph.shapes import TensorType
from labkit.graph.tf import NodeDef
from labkit.mlu.device import MluDevice
from labkit.runtime.devices import Device, parameter


@dataclass(frozen=True, kw_only=True)
class Host(Device):
    """The computer that holds the card. The link between them is in the card's own table."""

    machine: ClassVar[str] = "host"

    multiply_add_rate: float = parameter("MAC/s", "assumed", "convolutions and matrix products in float")
    element_rate: float = parameter("1/s", "assumed", "one simple operation on one element")
    memory_rate: float = parameter("B/s", "assumed", "reading and writing tensors")
    piece_seconds: float = parameter("s", "assumed", "each separate piece that an op moves")
    op_seconds: float = parameter("s", "assumed", "starting one op")


HOST = Host(
    name="host", multiply_add_rate=50e9, element_rate=4e9, memory_rate=10e9, piece_seconds=10e-9, op_seconds=5e-6
)


@dataclass(frozen=True)
class StockCosts:
    """Prices the nodes of one graph at one set of input shapes."""

    nodes: Nodes
    types: Mapping[str, TensorType]
    constants: Collection[str]
    """Nodes whose values are known before the graph runs."""
    device: MluDevice
    cores: int
    channel_groups: int | None

    def inputs(self, node: NodeDef) -> list[TensorType]:
        return [self.types[tensor] for tensor in data_inputs(node)]

    def outputs(self, node: NodeDef) -> list[TensorType]:
        count = 1  # In inference, only the first output of a batch norm is computed.
        while f"{node.name}:{count}" in self.types and not node.op.startswith("FusedBatchNorm"):
            count += 1
        return [self.types[f"{node.name}:{port}"] for port in range(count)]

    def mlu_seconds(self, node: NodeDef, bits: int | None, fused: Sequence[NodeDef]) -> float:
        """The time of the kernel that runs `node` and then, on each tile, the element-wise ops `fused`."""
        passes = sum(op_table.ELEMENTWISE_PASSES[follower.op] for follower in fused)
        inside = {node.name, *(follower.name for follower in fused)}
        extra = [tensor for follower in fused for tensor in self.inputs(follower) if node_of(tensor.name) not in inside]
        result = self.outputs(fused[-1] if fused else node)[0]
        if node.op in op_table.MATRIX_OPS:
            shortcuts = sum(tensor.size == result.size for tensor in extra)
            product = self._product(node, (bits or 8) // 8, passes, shortcuts)
            cycles = product_cycles(self.device, self.cores, product, self.channel_groups)
        elif node.op in op_table.MOVING_OPS:
            cycles = strided_cycles(self.device, self.cores, self._parts(node), node.op in op_table.SCATTERING_OPS)
        else:
            operands = {tensor.name: tensor for tensor in [*self.inputs(node), *extra]}.values()
            widest = max(result.nbytes, *(tensor.nbytes for tensor in operands))
            # Scalars and per-channel constants stay on the chip, and are not loaded with each tile.
            read = [tensor.nbytes for tensor in operands if tensor.nbytes * 64 >= widest or tensor.nbytes > 65536]
            worked = result.nbytes if node.op in op_table.WINDOW_PASSES else widest
            cycles = streaming_cycles(self.device, self.cores, read, result.nbytes, worked, passes + self._passes(node))
        return cycles / self.device.clock_hz

    def host_seconds(self, node: NodeDef) -> float:
        """The slower of the arithmetic and the memory traffic. An op that the tables lack counts as one pass."""
        inputs, outputs = self.inputs(node), self.outputs(node)
        sized = [tensor for tensor in [*inputs, *outputs] if tensor.known_shape is not None]
        if node.op in op_table.MATRIX_OPS:
            product = self._product(node, 1, 0, 0)
            work = outputs[0].size * prod(product.window) * product.in_channels / HOST.multiply_add_rate
        elif node.op in op_table.MOVING_OPS and all(tensor in sized for tensor in [*inputs, *outputs]):
            work = sum(pieces for _, pieces in self._parts(node)) * HOST.piece_seconds
            sized = outputs * 2
        else:
            worked = outputs if node.op in op_table.WINDOW_PASSES else sized
            work = max((tensor.size for tensor in worked), default=0) * self._passes(node) / HOST.element_rate
        return HOST.op_seconds + max(work, sum(tensor.nbytes for tensor in sized) / HOST.memory_rate)

    def _passes(self, node: NodeDef) -> int:
        if node.op in op_table.WINDOW_PASSES:
            window = attribute_of(node, "ksize") or self.inputs(node)[1].shape[:2]
            return op_table.WINDOW_PASSES[node.op] * prod(window)
        return op_table.ELEMENTWISE_PASSES.get(node.op) or op_table.STREAMING_PASSES.get(node.op, 1)

    def _product(self, node: NodeDef, operand_bytes: int, extra_passes: int, extra_operands: int) -> Product:
        (left, right), result = self.inputs(node), self.outputs(node)[0]
        window, stride, columns = (1, 1), (1, 1), 1
        if node.op == "Conv2D":
            depth, problems = right.shape[2], left.shape[3] // right.shape[2]  # A group is a problem of its own.
            strides = attribute_of(node, "strides")
            window, stride = (right.shape[0], right.shape[1]), (strides[1], strides[2])
            columns = 1 if window == stride == (1, 1) else result.shape[2]
            channels = right.shape[3] // problems
        else:
            transposed = attribute_of(node, "transpose_a") or attribute_of(node, "adj_x")
            depth, channels = left.shape[-2 if transposed else -1], result.shape[-1]
            problems = prod(right.shape[:-2])
        return Product(
            rows=max(1, result.size // max(1, problems * columns * channels)),
            columns=max(1, columns),
            in_channels=max(1, depth),
            out_channels=max(1, channels),
            operand_bytes=operand_bytes,
            element_bytes=result.dtype.itemsize,
            window=window,
            stride=stride,
            problems=max(1, problems),
            stored_weights=node_of(right.name) in self.constants,
            extra_passes=extra_passes,
            extra_operands=extra_operands,
        )

    def _parts(self, node: NodeDef) -> list[tuple[int, int]]:
        """For each contiguous tensor: the bytes in each of its pieces of the strided one, and their number."""
        inputs, outputs = self.inputs(node), self.outputs(node)
        if node.op in op_table.SCATTERING_OPS:
            whole, parts = outputs[0], {"ConcatV2": inputs[:-1], "Pack": inputs}.get(node.op, inputs[:1])
        else:
            whole, parts = inputs[1 if node.op == "Split" else 0], outputs
        found = []
        for part in parts:
            run = max(1, self._run_length(node, whole.shape, part.shape))
            found.append((run * part.dtype.itemsize, part.size // run))
        return found

    def _run_length(self, node: NodeDef, whole: Shape, part: Shape) -> int:
        """How many elements of `part` lie next to each other in `whole`."""
        if node.op in ("Pack", "Unpack"):
            return prod(whole[attribute_of(node, "axis", 0) % len(whole) + 1 :])
        if node.op == "GatherV2":
            axis = constant_value(self.nodes, node.input[2])
            return 1 if axis is None else prod(whole[int(axis) % len(whole) + 1 :])
        if node.op == "Transpose":
            order = constant_value(self.nodes, node.input[1])
            moved = [axis for axis in range(len(whole)) if order is None or order[axis] != axis]
            if len(moved) == 2 and moved[0] == len(whole) - 2:  # Whole matrices are turned on the chip.
                return prod(whole[-2:])
            return prod(whole[moved[-1] + 1 :] if moved else whole)
        steps = constant_value(self.nodes, node.input[3]) if node.op == "StridedSlice" else None
        stepped = steps is not None and bool((steps != 1).any())
        dropped = node.op == "StridedSlice" and attribute_of(node, "shrink_axis_mask", 0)
        run = 1
        for whole_size, part_size in zip(reversed(whole), reversed(part), strict=False):
            if whole_size != part_size:
                return run if stepped or dropped else run * part_size
            run *= part_size
        return run
