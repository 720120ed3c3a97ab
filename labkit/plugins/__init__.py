"""Operators that labkit supplies as real kernels, around a device function that the student writes."""
