from labkit.hosting.operator import Operator, OperatorError, OperatorRun, Shape, run_launcher  # noqa: F401
