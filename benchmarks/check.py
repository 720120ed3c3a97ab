"""The time and memory of ``labkit check`` on ladder answers, each in a new process.

python benchmarks/check.py [--assignment NAME | all] [--edition full] [POINTS ...]

"Cold" has no cached model results, though the engines' native code is compiled already. "Warm" is any run after it.
Exits with 1 if a mark is not the ladder's, or if a warm built-in check takes over 30 s or 2 GB.
"""

import argparse
import json
import os
import sys
import tempfile
import time

import psutil

from labkit.cli.progress import warm_up_engines
from labkit.marking import assignments
from labkit.paths import course_files

MOST_SECONDS, MOST_BYTES = 30, 2e9


def measure(assignment, points, edition):
    """The report, and the process's wall-clock seconds, CPU seconds and peak resident bytes."""
    answer = course_files("solutions") / "ladder" / assignment / f"{points}.py"
    command = [sys.executable, "-m", "labkit", "check", assignment, answer, "--edition", edition, "--json"]
    with tempfile.TemporaryFile() as output:
        started, cpu, peak = time.perf_counter(), 0.0, 0
        process = psutil.Popen(command, stdout=output)
        while process.poll() is None:
            try:
                cpu, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
            except psutil.NoSuchProcess:
                break
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        output.seek(0)
        return json.load(output), seconds, cpu, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("points", nargs="*", type=int, default=[60, 100])
    parser.add_argument("--assignment", action="append", choices=[*assignments(), "all"])
    parser.add_argument("--edition", default="builtin")
    arguments = parser.parse_args()
    chosen = arguments.assignment or ["sbc-mlu"]
    warm_up_engines()
    good = True
    print("answer          cache  strict  wall s  CPU s    GB")
    for assignment in assignments() if "all" in chosen else chosen:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["LABKIT_CACHE"] = cache
            for state, points in [("cold", max(arguments.points)), *(("warm", each) for each in arguments.points)]:
                report, seconds, cpu, peak = measure(assignment, points, arguments.edition)
                figures = f"{report['marks']['strict']:>8}{seconds:8.1f}{cpu:7.1f}{peak / 1e9:6.2f}"
                print(f"{assignment:<11}{points:>3}  {state:<5}{figures}", flush=True)
                good &= report["marks"]["strict"] == points
                if state == "warm" and arguments.edition == "builtin":
                    good &= seconds < MOST_SECONDS and peak < MOST_BYTES
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
