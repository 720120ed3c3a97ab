"""The simulated MLU: device tables, intrinsics, the engine and the host runtime."""
