"""First kernels, on each machine. They give no mark."""
