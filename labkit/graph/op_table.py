"""The stock ops that the simulated card has kernels for (assumed). Any other op runs on the host."""

FREE_OPS = frozenset(
    {"Placeholder", "PlaceholderWithDefault", "Identity", "StopGradient", "Reshape", "Squeeze", "ExpandDims", "NoOp"}
)
"""These only give data another name or shape."""

MATRIX_OPS = frozenset({"Conv2D", "MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})
"""These run on the matrix unit, so they must be quantised."""

ELEMENTWISE_PASSES = {
    **dict.fromkeys(("Add", "AddV2", "BiasAdd", "Sub", "Mul", "Maximum", "Minimum", "Neg", "Abs", "Square"), 1),
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Exp", "Log", "Sqrt", "Reciprocal", "Erf", "Cast"), 1),
    **dict.fromkeys(("Floor", "Ceil", "Round", "Rint", "Greater", "GreaterEqual", "Less", "LessEqual", "Equal"), 1),
    **dict.fromkeys(("RealDiv", "Div", "Rsqrt", "Relu6", "LeakyRelu", "ClipByValue", "SquaredDifference"), 2),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "Select", "SelectV2"), 2),
    **dict.fromkeys(("Pow", "Softplus"), 3),
}
"""Trips through the vector unit for each element."""

STREAMING_PASSES = {
    **dict.fromkeys(("Sum", "Max", "Min", "Mean", "ResizeNearestNeighbor", "Tile", "OneHot"), 1),
    "Softmax": 6,
    "ResizeBilinear": 7,
    "LRN": 10,
}
"""The same, for ops that read and write their tensors once but are not element by element."""

WINDOW_PASSES = {"MaxPool": 1, "AvgPool": 1, "DepthwiseConv2dNative": 2}
"""The same, for each place in the window."""

GATHERING_OPS = frozenset({"Split", "SplitV", "Unpack", "Slice", "StridedSlice", "GatherV2", "Transpose"})
"""These read their input in pieces."""

SCATTERING_OPS = frozenset({"ConcatV2", "Pack", "Pad", "PadV2"})
"""These write their output in pieces."""

MOVING_OPS = GATHERING_OPS | SCATTERING_OPS

MLU_OPS = MATRIX_OPS | MOVING_OPS | {*ELEMENTWISE_PASSES, *STREAMING_PASSES, *WINDOW_PASSES}
