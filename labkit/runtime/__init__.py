"""What the two machines share.

launch              the record of one launch
devices             device tables in general, and the choice of one
checks              whether a fault stops a launch, or is only listed
memory, arguments   tensors in device memory, and Python's arguments as tensors
queues              the order and simulated time of copies and launches
language, function  launchers and shape functions: compiled like kernels, and interpreted
operator            a launcher declared as a node of a graph
native              what an engine needs in order to run as native code
"""
