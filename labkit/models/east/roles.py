"""The names of the nodes that an answer refers to. They are the same in every EAST graph."""

INPUT = "input_images"
SPLIT = "split"
SUBS = ("sub", "sub_1", "sub_2")
CONCAT = "concat"
CAST = "to_float"
HEADS = ("feature_fusion/Conv_7/Sigmoid", "feature_fusion/concat_3")  # the score map, then the geometry map

# The mean subtraction, with the constants that nothing else reads.
REPLACEABLE = frozenset({SPLIT, f"{SPLIT}/split_dim", *SUBS, *(f"{sub}/y" for sub in SUBS), CONCAT, f"{CONCAT}/axis"})
