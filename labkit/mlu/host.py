from labkit.hosting.function import HostFunction, HostRun  # noqa: F401
