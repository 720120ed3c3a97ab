"""Everyday kernels whose errors showed what the timing model lacked. Their times are in studied.json.

The source is plain numba.cuda, or in studied.cu. Each entry of CASES builds (kernel, grid, block, args), and args[0] is
the output. A kernel in CUDA C++ is given by its name. Results are exact, apart from the cases in ROUNDED, whose last
bits depend on the compiler and its library.
"""

import math

import numpy as np
from inputs import floats, ints, shuffled
from numba import cuda

F32, F64, I32, I64, U8, U32 = np.float32, np.float64, np.int32, np.int64, np.uint8, np.uint32
ALL_LANES = 0xFFFFFFFF
ROUNDED = ("softmax_rows", "layer_norm", "n_body", "gelu", "c_options", "c_gravity")
ROUNDED += ("kernel_density", "slow_fourier", "c_rotary", "c_attention_row")
ROUNDED += ("batch_norm", "forward_layer", "pair_energy", "c_swiglu", "c_online_softmax", "c_lattice")
ROUNDED += ("polar_angles", "c_softplus")
ROUNDED += ("damped_waves", "c_sigmoid_gradient", "c_row_entropy", "c_potentials")


@cuda.jit
def saxpy(out, x, y, factor):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = factor * x[i] + y[i]


@cuda.jit
def stencil_5_point(out, src):
    x, y = cuda.grid(2)
    if 0 < x < src.shape[1] - 1 and 0 < y < src.shape[0] - 1:
        out[y, x] = src[y - 1, x] + src[y + 1, x] + src[y, x - 1] + src[y, x + 1] - np.float32(4) * src[y, x]


@cuda.jit
def stencil_7_point(out, src):
    """Each thread marches along z, with three planes' values in registers."""
    x, y = cuda.grid(2)
    if 0 < x < src.shape[2] - 1 and 0 < y < src.shape[1] - 1:
        below, here = src[0, y, x], src[1, y, x]
        for z in range(1, src.shape[0] - 1):
            above = src[z + 1, y, x]
            around = src[z, y - 1, x] + src[z, y + 1, x] + src[z, y, x - 1] + src[z, y, x + 1]
            out[z, y, x] = below + above + around - np.float32(6) * here
            below, here = here, above


@cuda.jit
def convolve_5x5(out, src, weights):
    tile = cuda.shared.array((20, 20), np.float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * 16, cuda.blockIdx.y * 16
    for row in range(ty, 20, 16):
        for column in range(tx, 20, 16):
            tile[row, column] = src[top + row, left + column]
    cuda.syncthreads()
    total = np.float32(0)
    for i in range(5):
        for j in range(5):
            total += tile[ty + i, tx + j] * weights[i, j]
    out[top + ty, left + tx] = total


@cuda.jit
def max_pool(out, src):
    x, y, channel = cuda.grid(3)
    upper = max(src[channel, 2 * y, 2 * x], src[channel, 2 * y, 2 * x + 1])
    lower = max(src[channel, 2 * y + 1, 2 * x], src[channel, 2 * y + 1, 2 * x + 1])
    out[channel, y, x] = max(upper, lower)


@cuda.jit
def scan_blocks(out, src):
    sums = cuda.shared.array(512, np.int32)
    t = cuda.threadIdx.x
    sums[t] = src[cuda.grid(1)]
    cuda.syncthreads()
    step = 1
    while step < 512:
        earlier = sums[t - step] if t >= step else 0
        cuda.syncthreads()
        sums[t] += earlier
        cuda.syncthreads()
        step *= 2
    out[cuda.grid(1)] = sums[t]


@cuda.jit(device=True)
def warp_sum(value):
    step = 16
    while step > 0:
        value += cuda.shfl_xor_sync(ALL_LANES, value, step)
        step >>= 1
    return value


@cuda.jit
def gemv_by_thread(out, matrix, vector):
    row = cuda.grid(1)
    total = np.float32(0)
    for k in range(vector.size):
        total += matrix[row, k] * vector[k]
    out[row] = total


@cuda.jit
def gemv_by_warp(out, matrix, vector):
    row = cuda.grid(1) // 32
    total = np.float32(0)
    for k in range(cuda.laneid, vector.size, 32):
        total += matrix[row, k] * vector[k]
    total = warp_sum(total)
    if cuda.laneid == 0:
        out[row] = total


@cuda.jit
def softmax_rows(out, src):
    row, lane = cuda.grid(1) // 32, cuda.laneid
    largest = src[row, lane]
    for k in range(lane, src.shape[1], 32):
        largest = max(largest, src[row, k])
    step = 16
    while step > 0:
        largest = max(largest, cuda.shfl_xor_sync(ALL_LANES, largest, step))
        step >>= 1
    total = np.float32(0)
    for k in range(lane, src.shape[1], 32):
        total += math.exp(src[row, k] - largest)
    total = warp_sum(total)
    for k in range(lane, src.shape[1], 32):
        out[row, k] = math.exp(src[row, k] - largest) / total


@cuda.jit
def layer_norm(out, src, gain):
    partial_sums = cuda.shared.array((2, 4), np.float32)
    row, t, width = cuda.blockIdx.x, cuda.threadIdx.x, src.shape[1]
    total = squares = np.float32(0)
    for k in range(t, width, 128):
        total += src[row, k]
        squares += src[row, k] * src[row, k]
    total, squares = warp_sum(total), warp_sum(squares)
    if cuda.laneid == 0:
        partial_sums[0, t // 32] = total
        partial_sums[1, t // 32] = squares
    cuda.syncthreads()
    total = squares = np.float32(0)
    for warp in range(4):
        total += partial_sums[0, warp]
        squares += partial_sums[1, warp]
    mean = total / np.float32(width)
    scale = np.float32(1) / math.sqrt(squares / np.float32(width) - mean * mean)
    for k in range(t, width, 128):
        out[row, k] = (src[row, k] - mean) * scale * gain[k]


@cuda.jit
def gelu(out, src):
    """With Python's literals, as people write it, so most of it is float64."""
    i = cuda.grid(1)
    x = src[i] * 0.125 - 2
    out[i] = 0.5 * x * (1 + math.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


@cuda.jit
def bitonic_step(out, span, distance):
    i = cuda.grid(1)
    partner = i ^ distance
    if partner > i:
        mine, theirs = out[i], out[partner]
        if (mine > theirs) == (i & span == 0):
            out[i], out[partner] = theirs, mine


@cuda.jit
def bitonic_sort_blocks(out, src):
    keys = cuda.shared.array(512, np.int32)
    t = cuda.threadIdx.x
    keys[t] = src[cuda.grid(1)]
    cuda.syncthreads()
    span = 2
    while span <= 512:
        distance = span >> 1
        while distance > 0:
            partner = t ^ distance
            if partner > t:
                mine, theirs = keys[t], keys[partner]
                if (mine > theirs) == (t & span == 0):
                    keys[t], keys[partner] = theirs, mine
            cuda.syncthreads()
            distance >>= 1
        span <<= 1
    out[cuda.grid(1)] = keys[t]


@cuda.jit
def mandelbrot(out, most_steps):
    """In fixed point with 20 binary places, which is exact."""
    x, y = cuda.grid(2)
    c_real, c_imaginary = (x << 13) - (2 << 20), (y << 13) - (1 << 20)
    real = imaginary = steps = 0
    while steps < most_steps and real * real + imaginary * imaginary < 4 << 40:
        real, imaginary = ((real * real - imaginary * imaginary) >> 20) + c_real, (real * imaginary >> 19) + c_imaginary
        steps += 1
    out[y, x] = steps


@cuda.jit
def n_body(out, places):
    tile = cuda.shared.array((3, 128), np.float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    x, y, z = places[0, i], places[1, i], places[2, i]
    ax = ay = az = np.float32(0)
    for start in range(0, places.shape[1], 128):
        for axis in range(3):
            tile[axis, t] = places[axis, start + t]
        cuda.syncthreads()
        for j in range(128):
            dx, dy, dz = tile[0, j] - x, tile[1, j] - y, tile[2, j] - z
            squared = dx * dx + dy * dy + dz * dz + np.float32(1)
            pull = np.float32(1) / (squared * math.sqrt(squared))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        cuda.syncthreads()
    out[0, i], out[1, i], out[2, i] = ax, ay, az


@cuda.jit
def spmv_csr(out, starts, columns, values, vector):
    row = cuda.grid(1)
    total = np.float32(0)
    for at in range(starts[row], starts[row + 1]):
        total += values[at] * vector[columns[at]]
    out[row] = total


def spmv_case(rows=1 << 15):
    starts = np.concatenate([[0], np.cumsum(ints(rows, 24) + 1)]).astype(np.int32)
    count = int(starts[-1])
    matrix = [starts, ints(count, rows, 1), floats(count, 8, 2)]
    return spmv_csr, rows // 128, 128, [np.zeros(rows, np.float32), *matrix, floats(rows, 8, 3)]


@cuda.jit
def binary_search(out, table, keys):
    i = cuda.grid(1)
    key, low, high = keys[i], 0, table.size
    while low < high:
        middle = (low + high) // 2
        if table[middle] < key:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@cuda.jit
def embedding_rows(out, table, tokens):
    token = tokens[cuda.blockIdx.x]
    for k in range(cuda.threadIdx.x, table.shape[1], cuda.blockDim.x):
        out[cuda.blockIdx.x, k] = table[token, k]


@cuda.jit
def nearest_centre(out, points, centres):
    i = cuda.grid(1)
    least, nearest = np.float32(1e30), 0
    for centre in range(centres.shape[0]):
        distance = np.float32(0)
        for axis in range(centres.shape[1]):
            gap = points[axis, i] - centres[centre, axis]
            distance += gap * gap
        if distance < least:
            least, nearest = distance, centre
    out[i] = nearest


@cuda.jit
def histogram_in_shared(out, src):
    counts = cuda.shared.array(256, np.int32)
    t = cuda.threadIdx.x
    counts[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), src.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, src[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(out, t, counts[t])


@cuda.jit
def greatest_divisor(out, first, second):
    i = cuda.grid(1)
    a, b = np.int64(first[i]), np.int64(second[i])
    while b != 0:
        a, b = b, a % b
    out[i] = a


@cuda.jit
def cheapest_path(out, costs):
    """One block sweeps down a grid, a row at a time."""
    totals = cuda.shared.array(256, np.int32)
    t = cuda.threadIdx.x
    totals[t] = costs[0, t]
    for row in range(1, costs.shape[0]):
        cuda.syncthreads()
        cheapest = min(totals[max(t - 1, 0)], totals[t], totals[min(t + 1, 255)])
        cuda.syncthreads()
        totals[t] = cheapest + costs[row, t]
    out[t] = totals[t]


@cuda.jit
def sort_in_local(out, src):
    keys = cuda.local.array(16, np.int32)
    i = cuda.grid(1)
    for count in range(src.shape[0]):
        key, at = src[count, i], count
        while at > 0 and keys[at - 1] > key:
            keys[at] = keys[at - 1]
            at -= 1
        keys[at] = key
    for at in range(src.shape[0]):
        out[at, i] = keys[at]


@cuda.jit
def add_bias_and_clip(out, src, bias):
    column, row = cuda.grid(2)
    out[row, column] = min(max(src[row, column] + bias[column], F32(10)), F32(90))


@cuda.jit
def game_of_life(out, cells):
    x, y = cuda.grid(2)
    height, width = cells.shape
    alive = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            alive += cells[(y + dy) & (height - 1), (x + dx) & (width - 1)]
    out[y, x] = alive == 3 or (alive == 4 and cells[y, x] == 1)


@cuda.jit
def column_sums(out, src):
    column, total = cuda.grid(1), F32(0)
    for row in range(src.shape[0]):
        total += src[row, column]
    out[column] = total


@cuda.jit
def outer_product(out, left, right):
    column, row = cuda.grid(2)
    out[row, column] = left[row] * right[column]


@cuda.jit
def fields_apart(out, records):
    i = cuda.grid(1)
    for field in range(4):
        out[field, i] = records[i, field]


@cuda.jit
def count_by_votes(out, src):
    votes = cuda.popc(cuda.ballot_sync(0xFFFFFFFF, src[cuda.grid(1)] > 40))
    if cuda.laneid == 0:
        cuda.atomic.add(out, cuda.blockIdx.x % 64, votes)


@cuda.jit
def rank_in_block(out, src):
    keys, t = cuda.shared.array(128, I32), cuda.threadIdx.x
    keys[t] = src[cuda.grid(1)]
    cuda.syncthreads()
    rank = 0
    for other in range(cuda.blockDim.x):
        if keys[other] < keys[t]:
            rank += 1
    out[cuda.grid(1)] = rank


@cuda.jit
def distances(out, points):
    j, i = cuda.grid(2)
    total = F32(0)
    for axis in range(points.shape[0]):
        gap = points[axis, i] - points[axis, j]
        total += gap * gap
    out[i, j] = math.sqrt(total)


@cuda.jit
def smallest_factor(out, first):
    n, factor = first + 2 * cuda.grid(1), 3
    while factor * factor <= n and n % factor:
        factor += 2
    out[cuda.grid(1)] = factor


@cuda.jit
def diffuse_in_block(out, src, steps):
    heat, t = cuda.shared.array(256, I32), cuda.threadIdx.x
    heat[t] = src[cuda.grid(1)]
    for _ in range(steps):
        cuda.syncthreads()
        mean = (heat[(t + 255) & 255] + 2 * heat[t] + heat[(t + 1) & 255]) >> 2
        cuda.syncthreads()
        heat[t] = mean
    out[cuda.grid(1)] = heat[t]


@cuda.jit
def permute_rows(out, src, order):
    row = cuda.grid(1) // 16
    out[order[row], cuda.threadIdx.x % 16] = src[row, cuda.threadIdx.x % 16]


@cuda.jit
def walk_a_tree(out, limits, samples):
    i, node = cuda.grid(1), 1
    while node < limits.size:
        node = 2 * node + (samples[node & 7, i] > limits[node])
    out[i] = node


@cuda.jit
def double_in_size(out, src):
    x, y = cuda.grid(2)
    out[y, x] = (src[y // 2, x // 2] + src[y // 2, (x + 1) // 2]) * F32(0.5)


@cuda.jit
def blur_with_borders(out, image, weights):
    x, y = cuda.grid(2)
    total = F32(0)
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if 0 <= x + dx < image.shape[1] and 0 <= y + dy < image.shape[0]:
                total += image[y + dy, x + dx] * weights[dy + 1, dx + 1]
    out[y, x] = total


@cuda.jit
def moving_sum(out, src, radius):
    i, total = cuda.grid(1), 0.0
    for j in range(i - radius, i + radius + 1):
        if j >= 0 and j < src.size:
            total += src[j]
    out[i] = total


@cuda.jit
def row_argmax(out, src):
    row = cuda.grid(1)
    if row < src.shape[0]:
        best, where = src[row, 0], 0
        for k in range(1, src.shape[1]):
            if src[row, k] > best:
                best, where = src[row, k], k
        out[row] = where


@cuda.jit
def product_in_place(out, a, b):
    row, column = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        for k in range(a.shape[1]):
            out[row, column] += a[row, k] * b[k, column]


@cuda.jit
def flat_channels_last(out, src, channels, width):
    i = cuda.grid(1)
    channel, x, y = i % channels, i // channels % width, i // (channels * width)
    out[i] = src[channel, y, x]


@cuda.jit
def darts(out, throws):
    state, hits = cuda.grid(1) + 1, 0
    for _ in range(throws):
        state = (state * 1103515245 + 12345) % 2147483648
        x = (state // 65536) / 32768
        state = (state * 1103515245 + 12345) % 2147483648
        y = (state // 65536) / 32768
        if x * x + y * y <= 1.0:
            hits += 1
    out[cuda.grid(1)] = hits


@cuda.jit
def great_circles(out, places):
    i = cuda.grid(1)
    north, east = places[i, 0] / 100, places[i, 1] / 100
    a = math.sin(north / 2) ** 2 + math.cos(north) * math.sin(east / 2) ** 2
    out[i] = 12742 * math.asin(math.sqrt(a))


@cuda.jit
def keep_large(out, src, count):
    i = cuda.grid(1)
    if src[i] > 90:
        out[cuda.atomic.add(count, 0, 1)] = 1


@cuda.jit
def escape_times(out, steps):
    x, y = cuda.grid(2)
    real, imaginary, count = x / 128 - 1.5, y / 128 - 1, 0
    for _ in range(steps):
        real, imaginary = real * real - imaginary * imaginary - 0.75, 2 * real * imaginary + 0.125
        if real * real + imaginary * imaginary > 4:
            break
        count += 1
    out[y, x] = count


@cuda.jit
def sum_by_key(out, keys, values):
    for i in range(cuda.grid(1), keys.size, cuda.gridsize(1)):
        for axis in range(values.shape[1]):
            cuda.atomic.add(out, (keys[i], axis), values[i, axis])


@cuda.jit
def sobel(out, image):
    row, column = cuda.grid(2)
    if 1 <= row < image.shape[0] - 1 and 1 <= column < image.shape[1] - 1:
        across = down = 0
        for k in range(-1, 2):
            weight = 2 if k == 0 else 1
            across += weight * (int(image[row + k, column + 1]) - int(image[row + k, column - 1]))
            down += weight * (int(image[row + 1, column + k]) - int(image[row - 1, column + k]))
        out[row, column] = min(abs(across) + abs(down), 255)


@cuda.jit
def wave_step(out, now, before, factor):
    left, top = cuda.grid(2)
    step_x, step_y = cuda.gridsize(2)
    for y in range(top + 1, now.shape[0] - 1, step_y):
        for x in range(left + 1, now.shape[1] - 1, step_x):
            bend = now[y, x - 1] + now[y, x + 1] + now[y - 1, x] + now[y + 1, x] - 4 * now[y, x]
            out[y, x] = 2 * now[y, x] - before[y, x] + factor * bend


@cuda.jit
def cross_entropy(out, logits, labels):
    i = cuda.grid(1)
    if i >= logits.shape[0]:
        return
    total = 0.0
    for k in range(logits.shape[1]):
        total += math.exp(logits[i, k])
    out[i] = math.log(total) - logits[i, labels[i]]


@cuda.jit
def kernel_density(out, samples, width):
    i, total = cuda.grid(1), 0.0
    for j in range(samples.size):
        gap = (i / 100 - samples[j]) / width
        total += math.exp(-0.5 * gap**2)
    out[i] = total / samples.size


@cuda.jit
def slow_fourier(out, signal):
    k, real, imaginary = cuda.grid(1), F32(0), F32(0)
    for t in range(signal.size):
        angle = F32(2 * math.pi * k * t / 4096)
        real += signal[t] * math.cos(angle)
        imaginary -= signal[t] * math.sin(angle)
    out[k] = real * real + imaginary * imaginary


@cuda.jit
def adam_step(out, gradients, means, squares, rate):
    i = cuda.grid(1)
    if i < out.size:
        means[i] = 0.9 * means[i] + 0.1 * gradients[i]
        squares[i] = 0.999 * squares[i] + 0.001 * gradients[i] ** 2
        out[i] -= rate * means[i] / (math.sqrt(squares[i]) + 1e-8)


@cuda.jit
def shortest_paths_step(out, lengths, through):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        detour = lengths[i, through] + lengths[through, j]
        if detour < lengths[i, j]:
            out[i, j] = detour


@cuda.jit
def edit_distances(out, words, target):
    i = cuda.grid(1)
    costs = cuda.local.array(17, I32)
    for k in range(target.size + 1):
        costs[k] = k
    for at in range(words.shape[1]):
        diagonal, costs[0] = costs[0], at + 1
        for k in range(1, target.size + 1):
            swap = diagonal + (words[i, at] != target[k - 1])
            diagonal = costs[k]
            costs[k] = min(swap, costs[k] + 1, costs[k - 1] + 1)
    out[i] = costs[target.size]


@cuda.jit
def block_minimum(out, src):
    least, t = cuda.shared.array(512, F32), cuda.threadIdx.x
    mine = F32(1e30)
    for i in range(cuda.grid(1), src.size, cuda.gridsize(1)):
        mine = min(mine, src[i])
    least[t] = mine
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if t < half:
            least[t] = min(least[t], least[t + half])
        cuda.syncthreads()
        half //= 2
    if t == 0:
        out[cuda.blockIdx.x] = least[0]


@cuda.jit
def deposit_charges(out, places, cell):
    i = cuda.grid(1)
    if i < places.shape[0]:
        cuda.atomic.add(out, (int(places[i, 0] / cell), int(places[i, 1] / cell)), 1.0)


@cuda.jit
def inside_polygon(out, points, corners):
    i = cuda.grid(1)
    x, y, inside, last = points[i, 0], points[i, 1], False, corners.shape[0] - 1
    for k in range(corners.shape[0]):
        x0, y0, x1, y1 = corners[k, 0], corners[k, 1], corners[last, 0], corners[last, 1]
        if (y0 > y) != (y1 > y) and x < (x1 - x0) * (y - y0) / (y1 - y0) + x0:
            inside = not inside
        last = k
    out[i] = inside


@cuda.jit
def convolution_layer(out, src, weights):
    x, y, feature = cuda.grid(3)
    total = F32(0)
    for channel in range(src.shape[0]):
        for i in range(weights.shape[2]):
            for j in range(weights.shape[3]):
                total += src[channel, y + i, x + j] * weights[feature, channel, i, j]
    out[feature, y, x] = max(total, 0)


@cuda.jit
def power_modulo(out, bases, exponent, modulus):
    i = cuda.grid(1)
    base, result = bases[i] % modulus, 1
    while exponent > 0:
        if exponent % 2 == 1:
            result = result * base % modulus
        base = base * base % modulus
        exponent //= 2
    out[i] = result


@cuda.jit
def quarter_turn(out, image):
    x, y = cuda.grid(2)
    if y < image.shape[0] and x < image.shape[1]:
        for colour in range(3):
            out[x, image.shape[0] - 1 - y, colour] = image[y, x, colour]


@cuda.jit
def vector_sum(out, a, b):
    i = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
    if i < out.size:
        out[i] = a[i] + b[i]


@cuda.jit
def bilinear_resize(out, image, scale):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        left, top = int(x * scale), int(y * scale)
        across, down = x * scale - left, y * scale - top
        upper = image[top, left] * (1 - across) + image[top, left + 1] * across
        lower = image[top + 1, left] * (1 - across) + image[top + 1, left + 1] * across
        out[y, x] = upper * (1 - down) + lower * down


@cuda.jit
def batch_norm(out, src, means, variances):
    column, row = cuda.grid(2)
    if row < src.shape[0] and column < src.shape[1]:
        out[row, column] = (src[row, column] - means[column]) / math.sqrt(variances[column] + 1e-5)


@cuda.jit
def forward_layer(out, src, weights, bias):
    unit, sample = cuda.grid(2)
    if sample < out.shape[0] and unit < out.shape[1]:
        total = bias[unit]
        for k in range(src.shape[1]):
            total += src[sample, k] * weights[k, unit]
        out[sample, unit] = 1 / (1 + math.exp(-total / 100))


@cuda.jit
def pair_energy(out, places):
    i, energy = cuda.grid(1), 0.0
    if i < places.shape[0]:
        for j in range(places.shape[0]):
            if j != i:
                squared = 1.0
                for axis in range(3):
                    squared += (places[i, axis] - places[j, axis]) ** 2
                inverse = 1 / squared**3
                energy += 4 * (inverse * inverse - inverse)
        out[i] = energy


@cuda.jit
def page_rank_step(out, starts, sources, ranks, degrees):
    node = cuda.grid(1)
    if node < out.size:
        total = F32(0)
        for edge in range(starts[node], starts[node + 1]):
            total += ranks[sources[edge]] / degrees[sources[edge]]
        out[node] = total


@cuda.jit
def knapsack_step(out, best, weight, value):
    for room in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        if room >= weight:
            out[room] = max(best[room], best[room - weight] + value)
        else:
            out[room] = best[room]


@cuda.jit
def erode(out, mask, radius):
    x, y = cuda.grid(2)
    least = 255
    for row in range(max(y - radius, 0), min(y + radius + 1, mask.shape[0])):
        for column in range(max(x - radius, 0), min(x + radius + 1, mask.shape[1])):
            least = min(least, mask[row, column])
    out[y, x] = least


@cuda.jit
def autocorrelation(out, signal):
    sums, t, lag = cuda.shared.array(128, F32), cuda.threadIdx.x, cuda.blockIdx.x
    total = F32(0)
    for i in range(t, signal.size - lag, 128):
        total += signal[i] * signal[i + lag]
    sums[t] = total
    cuda.syncthreads()
    if t == 0:
        for k in range(1, 128):
            total += sums[k]
        out[lag] = total


@cuda.jit
def hamming_nearest(out, queries, codes):
    i, least = cuda.grid(1), 999
    for j in range(codes.shape[0]):
        distance = cuda.popc(queries[i, 0] ^ codes[j, 0]) + cuda.popc(queries[i, 1] ^ codes[j, 1])
        if distance < least:
            least = distance
            out[i] = j


@cuda.jit
def digit_sums(out, first):
    i = cuda.grid(1)
    number, total = first + i, 0
    while number:
        total += number % 10
        number //= 10
    out[i] = total


@cuda.jit
def one_hot(out, labels):
    i = cuda.grid(1)
    if i < labels.size:
        for k in range(out.shape[1]):
            out[i, k] = 1 if labels[i] == k else 0


@cuda.jit
def oscillators(out, starts, steps):
    i = cuda.grid(1)
    x, speed = starts[i], 0.0
    for _ in range(steps):
        speed -= x / 1024
        x += speed / 1024
    out[i] = x


@cuda.jit
def overlapping_boxes(out, boxes):
    j, i = cuda.grid(2)
    if i < j < boxes.shape[0]:
        width = min(boxes[i, 0] + boxes[i, 2], boxes[j, 0] + boxes[j, 2]) - max(boxes[i, 0], boxes[j, 0])
        height = min(boxes[i, 1] + boxes[i, 3], boxes[j, 1] + boxes[j, 3]) - max(boxes[i, 1], boxes[j, 1])
        if width > 60 and height > 60:
            cuda.atomic.add(out, j, 1)


@cuda.jit
def differences(out, src):
    i = cuda.grid(1)
    if i < src.size - 1:
        out[i] = src[i + 1] - src[i]


@cuda.jit
def weighted_degrees(out, starts, weights):
    node = cuda.grid(1)
    if node < out.size:
        for edge in range(starts[node], starts[node + 1]):
            out[node] += weights[edge]


@cuda.jit
def swap_axes(out, src):
    i = cuda.grid(1)
    if i < src.size:
        rest, channel = i // src.shape[2], i % src.shape[2]
        out[channel, rest // src.shape[1], rest % src.shape[1]] = src[
            rest // src.shape[1], rest % src.shape[1], channel
        ]


@cuda.jit
def days_to_dates(out, days):
    i = cuda.grid(1)
    left = days[i]
    year, left = left // 365, left % 365
    out[i] = year * 10_000 + left // 30 * 100 + left % 30


@cuda.jit
def average_pool(out, src, size):
    x, y, channel = cuda.grid(3)
    if x < out.shape[2] and y < out.shape[1]:
        total = 0.0
        for dy in range(size):
            for dx in range(size):
                total += src[channel, y * size + dy, x * size + dx]
        out[channel, y, x] = total / (size * size)


@cuda.jit
def tiled_gemv(out, matrix, vector):
    tile, t, row = cuda.shared.array(128, F32), cuda.threadIdx.x, cuda.grid(1)
    total = F32(0)
    for start in range(0, vector.size, 128):
        tile[t] = vector[start + t]
        cuda.syncthreads()
        for k in range(128):
            total += matrix[start + k, row] * tile[k]
        cuda.syncthreads()
    out[row] = total


@cuda.jit
def newton_cubes(out, targets):
    i = cuda.grid(1)
    x = targets[i] + 1.0
    while abs(x * x * x - targets[i] - 1) > 1e-6:
        x -= (x * x * x - targets[i] - 1) / (3 * x * x)
    out[i] = x


@cuda.jit
def count_smaller(out, keys):
    i, count = cuda.grid(1), 0
    for j in range(keys.size):
        if keys[j] < keys[i] or (keys[j] == keys[i] and j < i):
            count += 1
    out[count] = keys[i]


@cuda.jit
def strided_totals(out, src):
    total = 0.0
    for i in range(cuda.grid(1), src.size, cuda.gridsize(1)):
        total += src[i] * src[i]
    cuda.atomic.add(out, 0, total)


@cuda.jit
def red_black_sweep(grid, colour):
    x, y = cuda.grid(2)
    if 0 < x < grid.shape[1] - 1 and 0 < y < grid.shape[0] - 1 and (x + y) % 2 == colour:
        grid[y, x] = 0.25 * (grid[y - 1, x] + grid[y + 1, x] + grid[y, x - 1] + grid[y, x + 1])


@cuda.jit
def byte_windows(out, text):
    counts, i = cuda.local.array(16, I32), cuda.grid(1)
    for k in range(16):
        counts[k] = 0
    for k in range(64):
        counts[text[i * 64 + k] & 15] += 1
    best = 0
    for k in range(16):
        best = max(best, counts[k])
    out[i] = best


@cuda.jit
def congruential_walk(out, steps):
    i = cuda.grid(1)
    state, place = i, 0
    for _ in range(steps):
        state = (state * 1103515245 + 12345) % 2147483647
        place += 1 if state & 64 else -1
    out[i] = place


@cuda.jit
def nearest_upsample(out, src):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        for channel in range(out.shape[2]):
            out[y, x, channel] = src[y // 2, x // 2, channel]


@cuda.jit
def block_variance(out, src):
    sums, squares, t = cuda.shared.array(256, F64), cuda.shared.array(256, F64), cuda.threadIdx.x
    sums[t] = src[cuda.grid(1)]
    squares[t] = sums[t] * sums[t]
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if t < half:
            sums[t] += sums[t + half]
            squares[t] += squares[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        out[cuda.blockIdx.x] = squares[0] / 256 - (sums[0] / 256) ** 2


@cuda.jit
def horner_rows(out, xs, coefficients):
    i = cuda.grid(1)
    if i < xs.size:
        value = F32(0)
        for k in range(coefficients.size - 1, -1, -1):
            value = value * xs[i] + coefficients[k]
        out[i] = value


@cuda.jit
def eliminate_column(matrix, pivots, factors):
    column, row = cuda.grid(2)
    if row < matrix.shape[0] and column < matrix.shape[1]:
        matrix[row, column] -= factors[row] * pivots[column]


@cuda.jit
def polar_angles(out, xs, ys):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = math.atan2(ys[i], xs[i] + F32(1)) + math.log(xs[i] + F32(2))


@cuda.jit
def gamma_table(out, image, table):
    x, y = cuda.grid(2)
    if y < image.shape[0] and x < image.shape[1]:
        out[y, x] = table[image[y, x]]


@cuda.jit
def cosine_scores(out, rows, query):
    i = cuda.grid(1)
    if i < rows.shape[0]:
        dot = norm = 0.0
        for k in range(rows.shape[1]):
            dot += rows[i, k] * query[k]
            norm += rows[i, k] * rows[i, k]
        out[i] = dot / math.sqrt(norm + 1)


@cuda.jit
def depthwise_filter(out, src, weights):
    x, y, channel = cuda.grid(3)
    if y < out.shape[1] and x < out.shape[2]:
        total = F32(0)
        for dy in range(3):
            for dx in range(3):
                total += src[channel, y + dy, x + dx] * weights[channel, dy, dx]
        out[channel, y, x] = max(total, F32(0))


@cuda.jit
def logistic_orbits(out, steps):
    i = cuda.grid(1)
    rate, x = 2.5 + i / 65536, 0.5
    for _ in range(steps):
        x = rate * x * (1 - x)
    out[i] = x


@cuda.jit
def reversed_numbers(out, first):
    i = cuda.grid(1)
    number, mirrored = first + i, 0
    while number > 0:
        mirrored = mirrored * 7 + number % 7
        number //= 7
    out[i] = mirrored


@cuda.jit
def linear_interpolation(out, knots, heights, xs):
    i = cuda.grid(1)
    if i < xs.size:
        k = 0
        while k < knots.size - 2 and knots[k + 1] < xs[i]:
            k += 1
        out[i] = heights[k] + (heights[k + 1] - heights[k]) * (xs[i] - knots[k]) / (knots[k + 1] - knots[k])


@cuda.jit
def confusion_counts(out, wanted, found):
    for i in range(cuda.grid(1), wanted.size, cuda.gridsize(1)):
        cuda.atomic.add(out, (wanted[i], found[i]), 1)


@cuda.jit
def min_plus_tiles(out, a):
    left, right = cuda.shared.array((16, 16), I32), cuda.shared.array((16, 16), I32)
    column, row = cuda.grid(2)
    x, y, least = cuda.threadIdx.x, cuda.threadIdx.y, 1 << 30
    for tile in range(a.shape[0] // 16):
        left[y, x], right[y, x] = a[row, tile * 16 + x], a[tile * 16 + y, column]
        cuda.syncthreads()
        for k in range(16):
            least = min(least, left[y, k] + right[k, x])
        cuda.syncthreads()
    out[row, column] = least


@cuda.jit
def running_means(out, src):
    column = cuda.grid(1)
    if column < src.shape[1]:
        mean = F32(0)
        for row in range(src.shape[0]):
            mean += F32(0.125) * (src[row, column] - mean)
            out[row, column] = mean


@cuda.jit
def pad_by_mirror(out, src, margin):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        row, column = abs(y - margin), abs(x - margin)
        if row >= src.shape[0]:
            row = 2 * src.shape[0] - 2 - row
        if column >= src.shape[1]:
            column = 2 * src.shape[1] - 2 - column
        out[y, x] = src[row, column]


@cuda.jit
def row_errors(out, found, wanted):
    row, total = cuda.grid(1) // 32, F32(0)
    for k in range(cuda.laneid, found.shape[1], 32):
        total += abs(found[row, k] - wanted[row, k])
    step = 16
    while step > 0:
        total += cuda.shfl_down_sync(ALL_LANES, total, step)
        step //= 2
    if cuda.laneid == 0:
        out[row] = total


@cuda.jit
def bounce_particles(places, speeds, interval):
    i = cuda.grid(1)
    if i < places.shape[0]:
        for axis in range(3):
            places[i, axis] += speeds[i, axis] * interval
            if places[i, axis] > 90:
                speeds[i, axis] = -speeds[i, axis]


@cuda.jit
def find_labels(out, parents):
    i = cuda.grid(1)
    root = i
    while parents[root] != root:
        root = parents[root]
    out[i] = root


@cuda.jit
def block_matching(out, first, second, reach):
    x, y = cuda.grid(2)
    best = 1 << 30
    for shift in range(reach):
        total = 0
        for k in range(8):
            total += abs(first[y, x + k] - second[y, x + k + shift])
        if total < best:
            best = total
            out[y, x] = shift


@cuda.jit
def damped_waves(out, frequency):
    i = cuda.grid(1)
    if i < out.size:
        time = i / out.size
        out[i] = math.exp(-time) * math.cos(frequency * time)


@cuda.jit
def triangular_product(out, matrix, vector):
    row = cuda.grid(1)
    if row < out.size:
        for k in range(row + 1):
            out[row] += matrix[row, k] * vector[k]


def case(kernel, grid, block, shape, dtype, *inputs):
    return kernel, grid, block, [np.zeros(shape, dtype), *inputs]


def doubles(shape, below, salt=0):
    return ints(shape, below, salt, F64)


def octets(shape, below=256, salt=0):
    return ints(shape, below, salt, U8)


def row_starts(rows, below):
    return np.cumsum(ints(rows + 1, below), dtype=I32)


K = 1 << 10
CASES = {
    "saxpy": lambda: case(saxpy, 1056, 256, 1 << 21, F32, floats(1 << 21, 99), floats(1 << 21, 99, 1), F32(3)),
    "stencil_5_point": lambda: case(stencil_5_point, (32, 96), (32, 8), (768, 1024), F32, floats((768, 1024), 99)),
    "stencil_7_point": lambda: case(stencil_7_point, (4, 32), (32, 4), (48, 128, 128), F32, floats((48, 128, 128), 9)),
    "convolve_5x5": lambda: case(
        convolve_5x5, (32, 32), (16, 16), (512, 512), F32, floats((516, 516), 99), floats((5, 5), 9, 1)
    ),
    "max_pool": lambda: case(max_pool, (4, 16, 32), (32, 8, 1), (32, 128, 128), F32, floats((32, 256, 256), 999)),
    "scan_blocks": lambda: case(scan_blocks, 1024, 512, 1 << 19, I32, ints(1 << 19, 99)),
    "gemv_by_thread": lambda: case(gemv_by_thread, 16, 128, 2048, F32, floats((2048, 512), 8), floats(512, 8, 1)),
    "gemv_by_warp": lambda: case(gemv_by_warp, 512, 256, 4096, F32, floats((4096, 768), 8), floats(768, 8, 1)),
    "softmax_rows": lambda: case(softmax_rows, 512, 128, (2048, 384), F32, floats((2048, 384), 12)),
    "layer_norm": lambda: case(layer_norm, 1024, 128, (1024, 768), F32, floats((1024, 768), 16), floats(768, 4, 1)),
    "gelu": lambda: case(gelu, 3072, 256, 3 << 18, F32, floats(3 << 18, 40)),
    "bitonic_step": lambda: (bitonic_step, 4096, 256, [ints(1 << 20, 1 << 30), 1024, 8]),
    "bitonic_sort_blocks": lambda: case(bitonic_sort_blocks, 128, 512, 1 << 16, I32, ints(1 << 16, 1 << 30)),
    "mandelbrot": lambda: case(mandelbrot, (24, 16), (16, 16), (256, 384), I32, 96),
    "n_body": lambda: case(n_body, 8, 128, (3, 1024), F32, floats((3, 1024), 64)),
    "spmv_csr": spmv_case,
    "binary_search": lambda: case(
        binary_search, 256, 256, 1 << 16, I32, np.sort(ints(1 << 20, 1 << 30)), ints(1 << 16, 1 << 30, 1)
    ),
    "embedding_rows": lambda: case(
        embedding_rows, 2048, 128, (2048, 768), F32, floats((4096, 768), 99), shuffled(4096)[:2048]
    ),
    "nearest_centre": lambda: case(
        nearest_centre, 128, 128, 1 << 14, I32, floats((8, 1 << 14), 99), floats((24, 8), 99, 1)
    ),
    "histogram_in_shared": lambda: case(histogram_in_shared, 264, 256, 256, I32, ints(1 << 21, 256, dtype=np.uint8)),
    "greatest_divisor": lambda: case(
        greatest_divisor, 256, 256, 1 << 16, I32, ints(1 << 16, 1 << 30), ints(1 << 16, 1 << 30, 1)
    ),
    "cheapest_path": lambda: case(cheapest_path, 1, 256, 256, I32, ints((200, 256), 10)),
    "sort_in_local": lambda: case(sort_in_local, 128, 128, (16, 1 << 14), I32, ints((16, 1 << 14), 1000)),
    "add_bias_and_clip": lambda: case(
        add_bias_and_clip, (4, K), (256, 1), (K, K), F32, floats((K, K), 99), floats(K, 9)
    ),
    "game_of_life": lambda: case(
        game_of_life, (16, 64), (32, 8), (512, 512), np.uint8, ints((512, 512), 2, 0, np.uint8)
    ),
    "column_sums": lambda: case(column_sums, 16, 128, 2 * K, F32, floats((256, 2 * K), 99)),
    "outer_product": lambda: case(outer_product, (32, 128), (32, 8), (K, K), F32, floats(K, 99), floats(K, 99, 1)),
    "fields_apart": lambda: case(fields_apart, K, 256, (4, 256 * K), F32, floats((256 * K, 4), 99)),
    "count_by_votes": lambda: case(count_by_votes, 2 * K, 256, 64, I32, ints(512 * K, 99)),
    "rank_in_block": lambda: case(rank_in_block, 256, 128, 32 * K, I32, ints(32 * K, 1 << 20)),
    "distances": lambda: case(distances, (16, 16), (16, 16), (256, 256), F32, floats((16, 256), 99)),
    "smallest_factor": lambda: case(smallest_factor, 64, 128, 8 * K, I32, 100_001),
    "diffuse_in_block": lambda: case(diffuse_in_block, 64, 256, 16 * K, I32, ints(16 * K, 9999), 64),
    "permute_rows": lambda: case(
        permute_rows, 2 * K, 256, (32 * K, 16), F32, floats((32 * K, 16), 99), shuffled(32 * K)
    ),
    "walk_a_tree": lambda: case(walk_a_tree, 256, 256, 64 * K, I32, floats(4 * K, 99), floats((8, 64 * K), 99, 1)),
    "double_in_size": lambda: case(double_in_size, (32, 64), (32, 8), (512, K), F32, floats((256, 513), 99)),
    "c_scale_fours": lambda: case("scale_fours", 528, 256, 2 * K * K, F32, floats(2 * K * K, 99), I32(512 * K)),
    "c_dot": lambda: case("dot_by_shuffles", 264, 256, 16, F32, floats(K * K, 4), floats(K * K, 4, 1), I32(K * K)),
    "c_transpose": lambda: case("padded_transpose", (32, 32), (32, 8), K * K, F32, floats(K * K, 99), I32(K)),
    "c_product": lambda: case(
        "product_in_registers", (4, 4), 256, 64 * K, F32, floats(64 * K, 9), floats(64 * K, 9, 1), I32(256)
    ),
    "c_filter": lambda: case("filter_9_taps", 2 * K, 256, 512 * K, F32, floats(512 * K + 8, 99), floats(9, 9, 1)),
    "c_grey": lambda: case("grey_pixels", 4 * K, 256, K * K, np.uint8, ints(3 * K * K, 256, 0, np.uint8)),
    "c_collatz": lambda: case("collatz_steps", 64, 256, 16 * K, I32),
    "c_count_bytes": lambda: case("count_bytes", K, 256, 2 * K, I32, ints(256 * K, 256, 0, np.uint8)),
    "c_row_maxima": lambda: case("row_maxima", 512, 256, 512, F32, floats(K * K, 9999), I32(2 * K)),
    "c_running_sums": lambda: case("running_sums", 32, 128, 512 * K, F32, floats(512 * K, 9), I32(128), I32(4 * K)),
    "c_mix_bits": lambda: case("mix_bits", 132, 256, 33 * K, np.uint32, I32(128)),
    "c_look_up": lambda: case("look_up_twice", 512, 256, 128 * K, I32, shuffled(K * K), ints(128 * K, K * K, 1)),
    "c_polynomial": lambda: case("polynomial", 2 * K, 256, 512 * K, np.float64, floats(512 * K, 3)),
    "blur_with_borders": lambda: case(
        blur_with_borders, (16, 16), (16, 16), (256, 256), F32, floats((256, 256), 99), floats((3, 3), 9)
    ),
    "moving_sum": lambda: case(moving_sum, 256, 256, 64 * K, F32, floats(64 * K, 99), 12),
    "row_argmax": lambda: case(row_argmax, 16, 64, K, I32, floats((1000, 300), 9999)),
    "product_in_place": lambda: case(
        product_in_place, (6, 6), (16, 16), (96, 96), F32, floats((96, 96), 9), floats((96, 96), 9, 1)
    ),
    "flat_channels_last": lambda: case(flat_channels_last, 1536, 256, 384 * K, F32, floats((6, 256, 256), 99), 6, 256),
    "darts": lambda: case(darts, 128, 128, 16 * K, I32, 100),
    "great_circles": lambda: case(great_circles, K, 256, 256 * K, F32, floats((256 * K, 2), 99)),
    "keep_large": lambda: case(keep_large, K, 256, 32 * K, I32, ints(256 * K, 99), np.zeros(1, I32)),
    "escape_times": lambda: case(escape_times, (24, 16), (16, 16), (256, 384), I32, 100),
    "sum_by_key": lambda: case(sum_by_key, 64, 256, (100, 4), F32, ints(32 * K, 100), floats((32 * K, 4), 9)),
    "c_blur": lambda: case("blur_5x5", (16, 16), (16, 16), 64 * K, F32, floats(64 * K, 99), I32(256), I32(256)),
    "c_convolve": lambda: case(
        "convolve_with_borders", 256, 256, 64 * K, F32, floats(64 * K, 99), floats(31, 9), I32(64 * K), I32(31)
    ),
    "c_naive_product": lambda: case(
        "naive_product", (8, 8), (16, 16), 16 * K, F32, floats(16 * K, 9), floats(16 * K, 9, 1), I32(128)
    ),
    "c_tiled_product": lambda: case(
        "tiled_product", (6, 6), (32, 32), 192 * 192, F32, floats(192 * 192, 9), floats(192 * 192, 9, 1), I32(192)
    ),
    "c_restricted": lambda: case(
        "add_restricted", 32, 256, 512 * K, F32, floats(512 * K, 9), floats(512 * K, 9, 1), I32(512 * K)
    ),
    "c_four_each": lambda: case("four_each", 128, 256, 128 * K, F32, floats(128 * K, 9), I32(128 * K)),
    "c_work_efficient_scan": lambda: case("work_efficient_scan", 256, 256, 128 * K, I32, ints(128 * K, 9)),
    "c_options": lambda: case("price_options", K, 256, 256 * K, F32, floats(256 * K, 99), I32(256 * K)),
    "c_gravity": lambda: case("gravity", 8, 128, K, F32, floats(4 * K, 99), I32(K)),
    "c_frontier": lambda: case(
        "count_neighbours",
        64,
        256,
        16 * K,
        I32,
        np.cumsum(ints(16 * K + 1, 16), dtype=I32),
        ints(144 * K, 16 * K, 1),
        ints(16 * K, 3, 2),
    ),
    "c_rms_norm": lambda: case("rms_norm", 256, 256, 512 * K, F32, floats(512 * K, 9), floats(2 * K, 9, 1), I32(2 * K)),
    "c_unfold": lambda: case("unfold", 1152, 256, 288 * K, F32, floats(32 * K, 99), I32(64), I32(3)),
    "c_median": lambda: case(
        "median_of_9", (16, 32), (32, 8), 128 * K, np.uint8, ints(514 * 258, 256, 0, np.uint8), I32(512)
    ),
    "c_match": lambda: case(
        "count_matches", 512, 256, 1, I32, ints(129 * K, 3, 0, np.uint8), ints(8, 3, 1, np.uint8), I32(8)
    ),
    "sobel": lambda: case(sobel, (30, 40), (16, 16), (480, 640), U8, octets((480, 640))),
    "wave_step": lambda: case(
        wave_step, (8, 32), (32, 8), (K, K), F64, doubles((K, K), 9), doubles((K, K), 9, 1), 0.25
    ),
    "cross_entropy": lambda: case(cross_entropy, 40, 128, 5000, F32, floats((5000, 100), 9), ints(5000, 100)),
    "kernel_density": lambda: case(kernel_density, 32, 128, 4 * K, F64, doubles(400, 40), 1.5),
    "slow_fourier": lambda: case(slow_fourier, 16, 256, 4 * K, F32, floats(256, 9)),
    "adam_step": lambda: case(adam_step, 3907, 256, 10**6, F32, *(floats(10**6, 9, salt) for salt in range(3)), 0.001),
    "shortest_paths_step": lambda: case(
        shortest_paths_step, (25, 25), (32, 32), (800, 800), I32, ints((800, 800), 99), 7
    ),
    "edit_distances": lambda: case(edit_distances, 128, 64, 8 * K, I32, octets((8 * K, 20), 4), octets(16, 4, 1)),
    "block_minimum": lambda: case(block_minimum, 120, 512, 120, F32, floats(3 * 10**6, 1 << 20)),
    "deposit_charges": lambda: case(deposit_charges, 1172, 256, (128, 128), F32, floats((300_000, 2), 1280), 10.0),
    "inside_polygon": lambda: case(
        inside_polygon, 256, 128, 32 * K, U8, floats((32 * K, 2), 999), floats((48, 2), 999, 1)
    ),
    "convolution_layer": lambda: case(
        convolution_layer,
        (2, 2, 16),
        (16, 16, 1),
        (16, 32, 32),
        F32,
        floats((12, 34, 34), 9),
        floats((16, 12, 3, 3), 9, 1),
    ),
    "power_modulo": lambda: case(
        power_modulo, 400, 256, 100 * K, np.int64, ints(100 * K, 1 << 30), 1_000_003, 998_244_353
    ),
    "quarter_turn": lambda: case(quarter_turn, (50, 38), (16, 16), (800, 600, 3), U8, octets((600, 800, 3))),
    "vector_sum": lambda: case(vector_sum, 196, 256, 50_000, F32, floats(50_000, 99), floats(50_000, 99, 1)),
    "c_heat_tiles": lambda: case("heat_in_tiles", (48, 48), (16, 16), 768 * 768, F32, floats(768 * 768, 99), I32(768)),
    "c_ell_product": lambda: case(
        "ell_product",
        157,
        128,
        20_000,
        F32,
        ints(480_000, 24_000) - 4000,
        floats(480_000, 9, 1),
        floats(20_000, 9, 2),
        I32(20_000),
        I32(24),
    ),
    "c_rotary": lambda: case("rotary_positions", 4 * K, 64, 512 * K, F32, floats(512 * K, 9), I32(128)),
    "c_attention_row": lambda: case(
        "attention_row",
        96,
        128,
        96 * 64,
        F32,
        floats(96 * 64, 2),
        floats(128 * 64, 2, 1),
        floats(128 * 64, 9, 2),
        I32(64),
    ),
    "c_spheres": lambda: case("trace_spheres", (32, 24), (16, 16), 512 * 384, F32, floats(80, 400), I32(20), I32(512)),
    "c_checksums": lambda: case("checksums", 32, 128, 4 * K, np.uint32, octets(K * K), I32(256)),
    "c_odd_even_sort": lambda: case("odd_even_sort", 64, 128, 16 * K, I32, ints(16 * K, 1 << 20)),
    "c_merge": lambda: case(
        "merge_by_rank",
        391,
        256,
        200_000,
        I32,
        np.sort(ints(10**5, 1 << 24)),
        np.sort(ints(10**5, 1 << 24, 1)),
        I32(10**5),
    ),
    "c_tridiagonal": lambda: case(
        "tridiagonal", 16, 128, 128 * K, F64, doubles(128 * K, 9), np.zeros(128 * K), I32(64), I32(2 * K)
    ),
    "c_bias_gradient": lambda: case(
        "bias_gradient", (24, 8), (32, 8), 768, F32, floats(2 * K * 768, 9), I32(2 * K), I32(768)
    ),
    "c_particles": lambda: case("move_particles", 1563, 256, 6 * 400_000, F32, I32(400_000), F32(0.5)),
    "c_bit_reversal": lambda: case("reverse_bits", 2 * K, 256, K * K, F32, floats(K * K, 99), I32(19)),
    "c_strips": lambda: case(
        "product_in_strips",
        (6, 6),
        512,
        384 * 384,
        F32,
        floats(384 * 128, 9),
        floats(384 * 128, 9, 1),
        I32(384),
        I32(128),
    ),
    "c_find_roots": lambda: case(
        "find_roots",
        256,
        256,
        64 * K,
        I32,
        ints(64 * K, 1 << 30) % np.maximum(np.arange(64 * K, dtype=I32), 1),
        shuffled(64 * K),
    ),
    "c_quantise": lambda: case("quantise_rows", 250, 128, 10**6, np.int8, floats(10**6, 999) + 1, I32(1000)),
    "bilinear_resize": lambda: case(
        bilinear_resize, (40, 45), (32, 16), (720, 1280), F32, floats((361, 641), 256), 0.5
    ),
    "batch_norm": lambda: case(
        batch_norm,
        (16, 32),
        (16, 16),
        (500, 250),
        F32,
        floats((500, 250), 99),
        floats(250, 99, 1),
        floats(250, 9, 2) + 1,
    ),
    "forward_layer": lambda: case(
        forward_layer, (8, 4), (16, 16), (64, 128), F32, floats((64, 784), 2), floats((784, 128), 2, 1), floats(128, 9)
    ),
    "pair_energy": lambda: case(pair_energy, 8, 64, 500, F64, ints((500, 3), 20, 0, F64)),
    "page_rank_step": lambda: case(
        page_rank_step,
        196,
        256,
        50_000,
        F32,
        row_starts(50_000, 12),
        ints(300_000, 50_000, 1),
        floats(50_000, 99),
        2 ** floats(50_000, 4, 2),
    ),
    "knapsack_step": lambda: case(knapsack_step, 256, 256, 4 * K * K, I32, ints(4 * K * K, 9999), 1234, 77),
    "erode": lambda: case(erode, (16, 24), (32, 16), (384, 512), U8, ints((384, 512), 256, 0, U8), 3),
    "autocorrelation": lambda: case(autocorrelation, 300, 128, 300, F32, floats(10_000, 9)),
    "hamming_nearest": lambda: case(
        hamming_nearest,
        32,
        128,
        4 * K,
        I32,
        ints((4 * K, 2), 1 << 30, 0, np.int64),
        ints((500, 2), 1 << 30, 1, np.int64),
    ),
    "digit_sums": lambda: case(digit_sums, 2 * K, 256, 512 * K, I32, 10**11),
    "one_hot": lambda: case(one_hot, 235, 256, (60_000, 10), F32, ints(60_000, 10)),
    "oscillators": lambda: case(oscillators, 80, 128, 10 * K, F64, ints(10 * K, 99, 0, F64), 2000),
    "overlapping_boxes": lambda: case(overlapping_boxes, (63, 63), (16, 16), 1000, I32, floats((1000, 4), 200)),
    "differences": lambda: case(differences, 79, 128, 10_000, F64, ints(10_000, 99, 0, F64)),
    "c_swiglu": lambda: case(
        "swiglu", 8 * K, 256, 2 * K * K, F32, floats(2 * K * K, 9), floats(2 * K * K, 9, 1), I32(2 * K * K)
    ),
    "c_online_softmax": lambda: case("online_softmax", 8, 128, 200 * K, F32, floats(200 * K, 12), I32(K), I32(200)),
    "c_lattice": lambda: case("binomial_lattice", 128, 256, 128, F32, floats(128, 40)),
    "c_filter_columns": lambda: case(
        "filter_columns", (32, 32), (32, 16), 512 * K, F32, floats(512 * K, 99), floats(17, 9, 1), I32(K), I32(512)
    ),
    "c_pool_backward": lambda: case(
        "pool_backward", K, 256, K * K, F32, floats(K * K, 9999), floats(256 * K, 9, 1), I32(512)
    ),
    "c_hash_probes": lambda: case(
        "hash_probes",
        400,
        256,
        100 * K,
        I32,
        ints(256 * K, 3) * ints(256 * K, 9999, 1),
        ints(100 * K, 1 << 30, 2),
        I32(256 * K - 1),
    ),
    "c_unrolled_sum": lambda: case("unrolled_sum", 4 * K, 256, 4 * K, I32, ints(2 * K * K, 99)),
    "c_radix_counts": lambda: case("radix_counts", 200, 256, 16 * 200, I32, ints(10**6, 1 << 30), I32(10**6), I32(8)),
    "c_transposed_gemv": lambda: case(
        "transposed_gemv", 8, 256, 2 * K, F32, floats(2 * K * K, 4), floats(K, 4, 1), I32(K), I32(2 * K)
    ),
    "c_block_cosines": lambda: case(
        "block_transform", (32, 32), (8, 8), 64 * K, F32, floats(64 * K, 99), floats(64, 5, 1), I32(256)
    ),
    "c_cell_forces": lambda: case(
        "cell_forces", 128, 128, 16 * K, F32, floats(64 * K, 30), ints(320 * K, 16 * K, 1), I32(16 * K), I32(20)
    ),
    "c_wavefront": lambda: case("align_tiles", 64, 32, 64 * K, I32, ints(64 * K, 5) - 2),
    "c_brighten": lambda: case("brighten", (60, 135), (32, 8), 4 * 1920 * 1080, U8, I32(1920), I32(1080), I32(20)),
    "c_trapezoids": lambda: case("trapezoids", 64, 128, 8 * K, F64, I32(200)),
    "weighted_degrees": lambda: case(
        weighted_degrees, 79, 256, 20_000, F32, row_starts(20_000, 40), floats(420_000, 9)
    ),
    "swap_axes": lambda: case(swap_axes, 2352, 256, (12, 224, 224), F32, floats((224, 224, 12), 99)),
    "days_to_dates": lambda: case(days_to_dates, 4 * K, 256, K * K, I64, ints(K * K, 99_999, 0, I64)),
    "average_pool": lambda: case(
        average_pool, (4, 4, 32), (16, 16, 1), (32, 56, 56), F32, floats((32, 224, 224), 9), 4
    ),
    "tiled_gemv": lambda: case(tiled_gemv, 32, 128, 4 * K, F32, floats((512, 4 * K), 4), floats(512, 4, 1)),
    "newton_cubes": lambda: case(newton_cubes, 400, 256, 100 * K, F64, ints(100 * K, 9999, 0, F64)),
    "count_smaller": lambda: case(count_smaller, 16, 128, 2 * K, I32, ints(2 * K, 9999)),
    "strided_totals": lambda: case(strided_totals, 64, 256, 1, F64, floats(2 * K * K, 9)),
    "red_black_sweep": lambda: (red_black_sweep, (64, 64), (16, 16), [floats((K, K), 99), 1]),
    "byte_windows": lambda: case(byte_windows, 128, 128, 16 * K, I32, ints(K * K, 256, 0, U8)),
    "congruential_walk": lambda: case(congruential_walk, 264, 128, 264 * 128, I32, 300),
    "nearest_upsample": lambda: case(
        nearest_upsample, (40, 30), (16, 16), (480, 640, 3), U8, ints((240, 320, 3), 256, 0, U8)
    ),
    "block_variance": lambda: case(block_variance, 2 * K, 256, 2 * K, F64, floats(512 * K, 99)),
    "horner_rows": lambda: case(horner_rows, 782, 256, 200_000, F32, floats(200_000, 3) - 1, floats(64, 9, 1)),
    "eliminate_column": lambda: (
        eliminate_column,
        (47, 188),
        (32, 8),
        [floats((1500, 1500), 99), floats(1500, 9, 1), floats(1500, 9, 2)],
    ),
    "polar_angles": lambda: case(polar_angles, 2 * K, 256, 512 * K, F32, floats(512 * K, 99), floats(512 * K, 99, 1)),
    "c_register_tiles": lambda: case(
        "register_tiles", (4, 4), 256, 256 * K, F32, floats(128 * K, 3), floats(128 * K, 3, 1), I32(512), I32(256)
    ),
    "c_softplus": lambda: case("softplus", K, 256, K * K, F32, floats(K * K, 9), I32(K * K)),
    "c_stack_walk": lambda: case("stack_walk", 128, 128, 16 * K, I32, ints(4 * K, 99), ints(16 * K, 99, 1)),
    "c_channels_first": lambda: case(
        "channels_first", 2352, 256, 2352 * 256, F32, floats(2352 * 256, 99), I32(224), I32(224), I32(12)
    ),
    "c_jacobi_3d": lambda: case(
        "jacobi_3d", (4, 16, 32), (32, 8, 2), K * K, F64, ints(K * K, 99, 0, F64), I32(128), I32(64)
    ),
    "c_warp_scan": lambda: case("warp_scan", 4 * K, 256, K * K, I32, ints(K * K, 9)),
    "c_sum_to_one": lambda: case("sum_to_one", 2 * K, 256, 1, F32, floats(512 * K, 3)),
    "c_long_hashes": lambda: case("long_hashes", 512, 128, 64 * K, I64, I32(100), I64(1_000_000_007)),
    "c_symmetric_update": lambda: case(
        "symmetric_update", (8, 32), (32, 8), 64 * K, F32, floats(32 * K, 4), I32(256), I32(128)
    ),
    "gamma_table": lambda: case(
        gamma_table, (60, 135), (32, 8), (1080, 1920), U8, ints((1080, 1920), 256, 0, U8), ints(256, 256, 1, U8)
    ),
    "cosine_scores": lambda: case(cosine_scores, 79, 128, 10_000, F32, floats((10_000, 96), 9), floats(96, 9, 1)),
    "depthwise_filter": lambda: case(
        depthwise_filter,
        (7, 7, 48),
        (16, 16, 1),
        (48, 112, 112),
        F32,
        floats((48, 114, 114), 9),
        floats((48, 3, 3), 5, 1) - 2,
    ),
    "logistic_orbits": lambda: case(logistic_orbits, 256, 256, 64 * K, F64, 500),
    "reversed_numbers": lambda: case(reversed_numbers, K, 256, 256 * K, I64, 10**9),
    "linear_interpolation": lambda: case(
        linear_interpolation,
        391,
        256,
        100_000,
        F32,
        16 * np.arange(64, dtype=F32),
        floats(64, 99),
        floats(100_000, 1000, 1),
    ),
    "confusion_counts": lambda: case(
        confusion_counts, 128, 256, (100, 100), I32, ints(500_000, 100), ints(500_000, 100, 1)
    ),
    "min_plus_tiles": lambda: case(min_plus_tiles, (20, 20), (16, 16), (320, 320), I32, ints((320, 320), 999)),
    "running_means": lambda: case(running_means, 32, 128, (200, 4000), F32, floats((200, 4000), 99)),
    "pad_by_mirror": lambda: case(pad_by_mirror, (65, 65), (16, 16), (1040, 1040), F32, floats((K, K), 99), 8),
    "row_errors": lambda: case(row_errors, 512, 256, 4 * K, F32, floats((4 * K, 400), 9), floats((4 * K, 400), 9, 1)),
    "bounce_particles": lambda: (
        bounce_particles,
        977,
        256,
        [floats((250_000, 3), 99), floats((250_000, 3), 9, 1), F32(0.5)],
    ),
    "find_labels": lambda: case(
        find_labels, K, 256, 256 * K, I32, ints(256 * K, 1 << 30) % np.maximum(np.arange(256 * K, dtype=I32), 1)
    ),
    "block_matching": lambda: case(
        block_matching, (8, 24), (32, 8), (192, 256), I32, ints((192, 320), 256), ints((192, 320), 256, 1), 24
    ),
    "damped_waves": lambda: case(damped_waves, 3907, 256, 10**6, F64, 50.0),
    "triangular_product": lambda: case(triangular_product, 8, 64, 500, F32, floats((500, 500), 4), floats(500, 4, 1)),
    "c_sigmoid_gradient": lambda: case(
        "sigmoid_gradient", 528, 256, 1_500_000, F32, floats(1_500_000, 9), floats(1_500_000, 9, 1), I32(1_500_000)
    ),
    "c_row_entropy": lambda: case("row_entropy", K, 128, K, F32, floats(K * K, 99) + 1, I32(K)),
    "c_potentials": lambda: case("potentials", (8, 16), (16, 8), 16 * K, F32, floats(2000, 99), I32(500)),
    "c_complex_product": lambda: case(
        "complex_product", 3907, 256, 2 * 10**6, F32, floats(2 * 10**6, 9), floats(2 * 10**6, 9, 1), I32(10**6)
    ),
    "c_batched_small": lambda: case("batched_small", 256, 128, 512 * K, F32, floats(512 * K, 5), floats(512 * K, 5, 1)),
    "c_vector_rows": lambda: case(
        "vector_rows",
        2500,
        128,
        10_000,
        F32,
        row_starts(10_000, 100),
        ints(520_000, 10_000, 1),
        floats(520_000, 4),
        floats(10_000, 4, 2),
    ),
    "c_dilate_tiles": lambda: case("dilate_tiles", (48, 48), (16, 16), 768 * 768, I32, ints(772 * 772, 999), I32(768)),
    "c_scatter_rows": lambda: case(
        "scatter_rows", 4 * K, 128, 128 * K, F32, floats(512 * K, 4), ints(4 * K, K, 1), I32(128)
    ),
    "c_count_divisors": lambda: case("count_divisors", 200, 256, 200 * 256, I32),
    "c_butterflies": lambda: case("butterflies", K, 256, 512 * K, F32, floats(512 * K, 9)),
    "c_pack_signs": lambda: case("pack_signs", 8 * K, 256, 64 * K, U32, floats(2 * K * K, 9) - 4),
    "c_top_four": lambda: case("top_four", 40, 128, 4 * 5120, F32, floats(5120 * 300, 9999), I32(5120), I32(300)),
    "c_covariance": lambda: case("covariance", (8, 8), (16, 16), 16 * K, F32, floats(128 * 600, 5), I32(128), I32(600)),
    "c_unshuffle": lambda: case("unshuffle", 3 * K, 256, 768 * K, F32, floats(768 * K, 99), I32(512), I32(512), I32(2)),
    "c_cipher_rounds": lambda: case("cipher_rounds", 512, 256, 256 * K, U32, ints(4, 1 << 30, 0, U32), I32(32)),
    "c_field_update": lambda: case(
        "field_update", (32, 125), (32, 8), 10**6, F32, floats(10**6, 9), floats(10**6, 9, 1), I32(1000)
    ),
}
