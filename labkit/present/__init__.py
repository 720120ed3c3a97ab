"""The classroom page of ``labkit present``: its scenes, the process that runs them, and its server."""
