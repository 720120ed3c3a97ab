"""One whole encoder layer as one MLU kernel, so that nothing between its input and its output touches GDRAM.

Each core keeps 64 tokens in NRAM from start to finish, and a cluster's memory core streams the weights past its four
cores through SRAM. The tokens are the filters and the weights are the pixels, which spares the weights WRAM's layout
and gives results as [feature, token]: the order in which one vector instruction can sum over features.

This file is compiled by `labkit.load`, like an answer. It is never imported.
"""

# mypy: allow-untyped-defs

import numpy as np

from labkit import bang

TOKENS = 64  # on one core
SEQUENCE = 2 * TOKENS
WIDEST = 768
STATES = TOKENS * WIDEST  # halves in each of the five large buffers
SCORES = SEQUENCE * TOKENS
CHUNK = 64 * TOKENS  # what a normalisation widens to float32 at a time
SHARES_POSITION = -14  # a share is at most 1
EPSILON = 1e-12

# The weights are square blocks in this order. The feed-forward half follows, as pairs that widen and narrow.
QUERY, KEY, VALUE, MERGE, FEED_FORWARD = 0, 1, 2, 3, 4


@bang.func
def fold(values, count, largest):
    """Leave the sum, or the largest, of each token's column in the first row."""
    while count > TOKENS:
        count //= 2
        if largest:
            bang.maxequal(values, values, values[count:], count)
        else:
            bang.add(values, values, values[count:], count)


@bang.func
def dense(result, source, block, layer):
    """result = source x one block of weights + its bias. The two may be the same buffer."""
    weights, vectors, positions, width, blocks, stream, filters, turned, tile = layer
    count, size = TOKENS * width, 64 * width
    position = positions[2 * block]
    both = position + positions[2 * block + 1]
    bang.half2int16_rd(turned.view(np.int16), source, count, position)
    bang.memcpy(filters, turned, count * 2, bang.NRAM2WRAM)
    for part in range(width // 64):
        turn = block * (width // 64) + part
        if turn + 1 < blocks * (width // 64):
            bang.memcpy_async(
                stream[(turn + 1) % 2 * STATES :], weights[(turn + 1) * size :], size * 2, bang.GDRAM2SRAM
            )
        bang.memcpy(tile, stream[turn % 2 * STATES :], size * 2, bang.SRAM2NRAM)
        bang.conv(turned[part * CHUNK :], tile.view(np.int16), filters, width, 64, 1, 1, 1, 1, 1, TOKENS, both)
        bang.sync_cluster()
    bang.transpose(result, turned, width, TOKENS)
    bang.memcpy(tile, vectors[block * width :], width * 2, bang.GDRAM2NRAM)
    bang.cycle_add(result, result, tile, count, width)


@bang.func
def normalise(states, gain_and_shift, width, turned, spare):
    wide = spare.view(np.float32)
    mean, spread = wide[CHUNK:], wide[2 * CHUNK :]
    bang.transpose(turned, states, TOKENS, width)
    bang.write_zero(mean, 2 * CHUNK)
    for start in range(0, TOKENS * width, CHUNK):
        bang.half2float(wide, turned[start:], CHUNK)
        bang.add(mean, mean, wide, CHUNK)
        bang.mul(wide, wide, wide, CHUNK)
        bang.add(spread, spread, wide, CHUNK)
    for sums in (mean, spread):
        fold(sums, CHUNK, False)
        bang.mul_const(sums, sums, 1 / width, TOKENS)
    bang.mul(wide, mean, mean, TOKENS)
    bang.sub(spread, spread, wide, TOKENS)
    bang.active_relu(spread, spread, TOKENS)  # rounding can leave a variance just below 0
    bang.add_const(spread, spread, EPSILON, TOKENS)
    bang.active_sqrt(spread, spread, TOKENS)
    bang.active_recip(spread, spread, TOKENS)
    for start in range(0, TOKENS * width, CHUNK):
        bang.half2float(wide, turned[start:], CHUNK)
        bang.cycle_sub(wide, wide, mean, CHUNK, TOKENS)
        bang.cycle_mul(wide, wide, spread, CHUNK, TOKENS)
        bang.float2half_rd(turned[start:], wide, CHUNK)
    bang.transpose(states, turned, width, TOKENS)
    bang.memcpy(spare, gain_and_shift, width * 4, bang.GDRAM2NRAM)
    bang.cycle_mul(states, states, spare, TOKENS * width, width)
    bang.cycle_add(states, states, spare[width:], TOKENS * width, width)


@bang.func
def softmax(scores, spare):
    """Over the keys of [key, token]."""
    bang.maxequal(spare, scores, scores[SCORES // 2 :], SCORES // 2)
    fold(spare, SCORES // 2, True)
    bang.cycle_sub(scores, scores, spare, SCORES, TOKENS)
    bang.active_exp(scores, scores, SCORES)
    bang.add(spare, scores, scores[SCORES // 2 :], SCORES // 2)
    fold(spare, SCORES // 2, False)
    bang.active_recip(spare, spare, TOKENS)
    bang.cycle_mul(scores, scores, spare, SCORES, TOKENS)


@bang.func
def attend(context, queries, keys, values, penalty, positions, width, head_size, filters, spare):
    """context[feature, token] from this core's queries and its whole sequence's keys and values, all in int16."""
    penalties, scores, first, second = spare, spare[SCORES:], spare[2 * SCORES :], spare[3 * SCORES :]
    bang.memcpy(second, penalty, SEQUENCE * 2, bang.GDRAM2NRAM)
    bang.write_zero(first, SCORES)
    bang.cycle_add(first, first, second, SCORES, SEQUENCE)
    bang.transpose(penalties, first, TOKENS, SEQUENCE)
    of_scores, of_context = positions[QUERY] + positions[KEY], SHARES_POSITION + positions[VALUE]
    piece, row = head_size * 2, width * 2
    for feature in range(0, width, head_size):
        bang.memcpy(first, queries[feature:], piece, bang.NRAM2NRAM, piece, row, TOKENS - 1)
        bang.memcpy(filters, first, TOKENS * piece, bang.NRAM2WRAM)
        bang.memcpy(second, keys[feature:], piece, bang.SRAM2NRAM, piece, row, SEQUENCE - 1)
        bang.conv(scores, second.view(np.int16), filters, head_size, SEQUENCE, 1, 1, 1, 1, 1, TOKENS, of_scores)
        bang.mul_const(scores, scores, head_size**-0.5, SCORES)
        bang.add(scores, scores, penalties, SCORES)
        softmax(scores, first)
        bang.transpose(first, scores, SEQUENCE, TOKENS)
        bang.half2int16_rd(first.view(np.int16), first, SCORES, SHARES_POSITION)
        bang.memcpy(filters, first, SCORES * 2, bang.NRAM2WRAM)
        bang.memcpy(second, values[feature:], piece, bang.SRAM2NRAM, piece, row, SEQUENCE - 1)
        bang.transpose(first.view(np.int16), second.view(np.int16), SEQUENCE, head_size)
        target = context[feature * TOKENS :]
        bang.conv(target, first.view(np.int16), filters, SEQUENCE, head_size, 1, 1, 1, 1, 1, TOKENS, of_context)


@bang.func
def gelu(values, count, spare):
    """The card has no erf, so this is the usual approximation through tanh, written with a sigmoid."""
    bang.mul(spare, values, values, count)
    bang.mul_const(spare, spare, 0.0713548, count)
    bang.add_const(spare, spare, 1.5957691, count)
    bang.mul(spare, spare, values, count)
    bang.active_sigmoid(spare, spare, count)
    bang.mul(values, values, spare, count)


@bang.kernel
def encoder_layer(source, penalty, weights, vectors, positions, result, batch, width, blocks, head_size):
    states, inner, total = bang.nram(STATES, np.float16), bang.nram(STATES, np.float16), bang.nram(STATES, np.float16)
    turned, tile = bang.nram(STATES, np.float16), bang.nram(STATES, np.float16)
    filters = bang.wram(STATES, np.int16)
    stream = bang.sram(2 * STATES, np.int16)
    keys, values = bang.sram(4 * STATES, np.int16), bang.sram(4 * STATES, np.int16)
    layer = (weights, vectors, positions, width, blocks, stream, filters, turned, tile)
    count, core = TOKENS * width, bang.coreId % 4
    of_attention, norms = positions[2 * blocks :], vectors[blocks * width :]

    for pair in range(2 * bang.clusterId, batch, 2 * bang.clusterDim):
        sequence = min(pair + core // 2, batch - 1)  # past the end of an odd batch, a core works and stores nothing
        own = (2 * sequence + core % 2) * count
        bang.memcpy(stream, weights, 64 * width * 2, bang.GDRAM2SRAM)
        bang.memcpy(states, source[own:], count * 2, bang.GDRAM2NRAM)
        bang.sync_cluster()

        for block in (QUERY, KEY, VALUE):
            projected = total if block == QUERY else inner
            dense(projected, states, block, layer)
            bang.half2int16_rd(projected.view(np.int16), projected, count, of_attention[block])
            if block != QUERY:
                bang.memcpy((keys if block == KEY else values)[core * count :], projected, count * 2, bang.NRAM2SRAM)
        bang.sync_cluster()
        whole, hidden = core // 2 * 2 * count, penalty[sequence * SEQUENCE :]
        attend(turned, total, keys[whole:], values[whole:], hidden, of_attention, width, head_size, filters, tile)
        bang.transpose(inner, turned, width, TOKENS)
        dense(inner, inner, MERGE, layer)
        bang.add(states, states, inner, count)
        normalise(states, norms, width, turned, tile)

        bang.write_zero(total, count)
        for block in range(FEED_FORWARD, blocks, 2):
            dense(inner, states, block, layer)
            gelu(inner, count, turned)
            dense(inner, inner, block + 1, layer)
            bang.add(total, total, inner, count)
        bang.add(states, states, total, count)
        normalise(states, norms[2 * width :], width, turned, tile)
        if pair + core // 2 < batch:
            bang.memcpy(result[own:], states, count * 2, bang.NRAM2GDRAM)


@bang.host
def launch_layer(states, penalty, weights, vectors, positions, output, head_size):
    batch, blocks, width = penalty.shape[0], weights.shape[0], weights.shape[1]
    encoder_layer[bang.UNION4, 16](
        states, penalty, weights, vectors, positions, output, batch, width, blocks, head_size
    )


@bang.host
def layer_shape(states, penalty, weights, vectors, positions):
    return states.shape


OPERATOR = {
    "name": "MLUEncoderLayer",
    "inputs": {
        "states": "float16",
        "penalty": "float16",
        "weights": "int16",
        "vectors": "float16",
        "positions": "int32",
    },
    "outputs": {"output": "float16"},
    "attrs": {"head_size": 64},
    "shape": layer_shape,
    "launch": launch_layer,
}
