"""The GPU's insides: the divergence stack, the warp schedulers and the compiler."""
