# %% [markdown]
# # One launch, from the host call to the warps
#
# **OpenCL** is a standard way to program GPUs of any make. The kernel is written in a dialect of C, and the host hands
# it to the device through a **queue**. This short lesson follows one launch all the way down. It takes about half an
# hour, and nothing here is marked. Do [intro-simt](../intro-simt/intro-simt.ipynb) first. Every time is **simulated**.
#
# | OpenCL says | `cuda` says | meaning |
# |:--|:--|:--|
# | work-item | thread | one running copy of the kernel |
# | work-group | block | work-items that share an SM, and can wait for each other |
# | global size | grid x block | the number of work-items in all |
# | `__local` | shared | a work-group's own quick memory |
# | `barrier` | `syncthreads` | wait for the whole work-group |
#
# `labkit.opencl` has the shape of pyopencl. With `import pyopencl as cl`, steps 1 to 3 run on a real device.

# %%
import numpy as np

import labkit.opencl as cl
from labkit import views

# %% [markdown]
# ## 1. Build the program
#
# In words: each work-item copies one number into local memory. Then half of the group adds the other half's numbers to
# its own, again and again, until one sum is left.

# %%
SOURCE = """
__kernel void group_sums(__global const float *data, __global float *sums, __local float *part) {
    int me = get_local_id(0);
    part[me] = data[get_global_id(0)];
    for (int active = get_local_size(0) / 2; active > 0; active /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < active)
            part[me] += part[me + active];
    }
    if (me == 0)
        sums[get_group_id(0)] = part[0];
}
"""

context = cl.create_some_context()
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
kernel = cl.Program(context, SOURCE).build().group_sums
queue.device

# %% [markdown]
# ## 2. Make buffers
#
# A **buffer** is plain bytes in the device's memory. Only the kernel's declaration says that these are floats.

# %%
GROUPS, GROUP_SIZE = 256, 128
data = np.random.default_rng(0).integers(0, 10, GROUPS * GROUP_SIZE).astype(np.float32)
sums = np.empty(GROUPS, np.float32)

data_on_device = cl.Buffer(context, cl.mem_flags.READ_ONLY, data.nbytes)
sums_on_device = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, sums.nbytes)
part = cl.LocalMemory(GROUP_SIZE * 4)

# %% [markdown]
# ## 3. The host call
#
# Three commands: copy in, run, copy out. Each call returns an **event** at once, without waiting for the device.

# %%
cl.enqueue_copy(queue, data_on_device, data, is_blocking=False)
event = kernel(queue, (data.size,), (GROUP_SIZE,), data_on_device, sums_on_device, part)
cl.enqueue_copy(queue, sums, sums_on_device, is_blocking=False)
event

# %% [markdown]
# ## 4. The packet
#
# What did the host really do? It wrote a **dispatch packet** into a ring of memory that the device can read, and rang
# a doorbell. The packet holds all that the device needs: the sizes, the bytes of local memory, the arguments, and a
# **completion signal**. This is how HSA, the Heterogeneous System Architecture standard, lays it out. Its
# `group_segment_size` is the local memory, and `kernarg` the arguments.

# %%
event.packet

# %% [markdown]
# The signal is 1, and the device will lower it to 0 when the kernel is done. **Predict:** how many packets has the host
# written, and how many has the device taken up?

# %%
print("written:", queue.write_index, " taken up:", queue.read_index, " signal:", event.packet.completion_signal.value)
queue.finish()  # The host sleeps until the last signal is 0.
print("written:", queue.write_index, " taken up:", queue.read_index, " signal:", event.packet.completion_signal.value)
print("right:", np.array_equal(sums, data.reshape(GROUPS, GROUP_SIZE).sum(axis=1)))

# %% [markdown]
# The host wrote all three while the device was still on the first, the copy in. Here is each packet's life.

# %%
views.dispatches(queue)

# %% [markdown]
# The kernel's packet stood in the queue while the data crossed the link. A stopwatch on the host would count that too,
# so OpenCL programs time a kernel with its event.

# %%
times = event.profile
print(f"waited {(times.start - times.queued) / 1000:.1f} µs, ran {(times.end - times.start) / 1000:.1f} µs (simulated)")

# %% [markdown]
# ## 5. Work-groups go to the SMs
#
# The device cuts the packet's grid into work-groups, and deals them to its SMs until each is full. The rest wait for
# room. `event.launch` is the same record that a `cuda` launch gives, so its pictures say "block" and "thread".

# %%
launch = event.launch
views.occupancy(launch)

# %% [markdown]
# ## 6. Work-items run in warps
#
# An SM runs 32 work-items at a time, in step, as one **warp**. So each of our groups is four warps. This is the code
# that they run, beside the lines of C that it came from.

# %%
launch.listing

# %% [markdown]
# **Predict:** `active` goes 64, 32, 16, 8, 4, 2, 1. On which turns do the 32 lanes of warp 0 disagree about
# `me < active`? Step through the warp to see.

# %%
views.divergence(launch, warp=0)

# %% [markdown]
# From 16 down, the warp splits, and the lanes that have nothing to add stand idle. The other three warps never split:
# all their lanes agree. The profile adds up the cost, line by line.

# %%
views.profile(launch)

# %% [markdown]
# ## Try it
#
# 1. Delete the `barrier` line and run the lesson again. What is the fault, and which work-item has it?
# 2. Put it back, and set `GROUPS, GROUP_SIZE = 32, 1024`. Run the lesson again. What limits each SM now?
# 3. Make a second queue, and give each queue half of the data in buffers of its own. In
#    `views.dispatches(queue, second)`, does one queue's copy overlap the other's kernel?
