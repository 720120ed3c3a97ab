"""Right formulae, but a plan that keeps everything and the chip as it comes."""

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


OFFSETS = {"A": 0, "B": 30, "C": 70, "D": 90, "E": 120, "F": 150, "G": 180}


@labkit.host
def weight_stationary(filters, depth, pixels, rows, columns):
    strips, folds = (filters + columns - 1) // columns, (depth + rows - 1) // rows
    return filters * depth, pixels * depth * strips, filters * pixels * (2 * folds - 1)


@labkit.host
def output_stationary(filters, depth, pixels, rows, columns):
    strips, tiles = (filters + columns - 1) // columns, (pixels + rows - 1) // rows
    return filters * depth * tiles, pixels * depth * strips, filters * pixels


DESIGN = {"dataflow": "weight"}
