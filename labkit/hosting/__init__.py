"""The host's side of a launch, which is the same for both machines.

memory, arguments   tensors in device memory, and Python's arguments as tensors
queues              the order and simulated time of copies and launches
language, function  launchers and shape functions: compiled like kernels, and interpreted
operator            a launcher declared as a node of a graph
"""
