"""A whole answer."""

import labkit


@labkit.host
def layer_cost(side, channels, filters, size, stride, padding):
    weights = filters * channels * size * size
    output_side = (side + 2 * padding - size) // stride + 1
    return weights, weights * output_side * output_side


@labkit.host
def wrapped(total, bits):
    half = 1 << (bits - 1)
    return (total + half) % (2 * half) - half


OFFSETS = {
    "A": 40,
    "B": 0,
    "C": 60,
    "D": 0,
    "E": 30,
    "F": 0,
    "G": 30,
}


@labkit.host
def weight_stationary(filters, depth, pixels, rows, columns):
    strips, folds = (filters + columns - 1) // columns, (depth + rows - 1) // rows
    return filters * depth, pixels * depth * strips, filters * pixels * (2 * folds - 1)


@labkit.host
def output_stationary(filters, depth, pixels, rows, columns):
    strips, tiles = (filters + columns - 1) // columns, (pixels + rows - 1) // rows
    return filters * depth * tiles, pixels * depth * strips, filters * pixels


DESIGN = {
    "dataflow": "output",
    "rows": 16,
    "columns": 16,
    "weight_buffer": 65536,
    "input_buffer": 32768,
    "sum_buffer": 0,
}
