"""LeNet-5's backward pass on the GPU."""
