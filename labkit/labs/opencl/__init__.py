"""OpenCL's host side. It gives no mark."""
