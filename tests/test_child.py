"""The child process that marks answers and runs the lecturer's code."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from labkit.child import ChildProcess, StoppedError

HERE = os.path.dirname(__file__)
ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join([HERE, os.path.dirname(HERE)])}


def evaluator():
    return lambda text: eval(text)


def test_a_child_answers_whatever_it_prints_until_it_passes_a_limit():
    child = ChildProcess(evaluator, env=ENVIRONMENT)
    assert child.call("print('noise') or [1, '二']", 60) == [1, "二"]
    with pytest.raises(StoppedError) as stopped:
        child.call("__import__('time').sleep(60)", 0.2)
    assert (stopped.value.cause, child.resident_bytes()) == ("time", 0)


def test_a_busy_child_ends_when_its_parent_is_killed():
    program = (
        "from test_child import *; child = ChildProcess(evaluator)\n"
        "print(child.call('os.getpid()', 60), flush=True); child.call('any(False for _ in iter(int, 1))', 60)"
    )
    with subprocess.Popen([sys.executable, "-c", program], env=ENVIRONMENT, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        time.sleep(0.2)
        parent.kill()
    deadline = time.monotonic() + 30
    while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)
