"""The time and memory of ``labkit check`` on each ladder answer, each in a new process.

python benchmarks/check.py [--edition full] [POINTS ...]

"Cold" has no cached model results, though the engine's native code is compiled already. "Warm" is the run after it.
Exits with 1 if a mark is not the ladder's, or if a built-in check takes over 30 s or 2 GB.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from labkit.paths import course_files

ASSIGNMENT = "sbc-mlu"
MOST_SECONDS, MOST_BYTES = 30, 2e9
MODEL_CACHES = ("outputs", "quantised", "scores")


def measure(points, edition):
    """The report, and the process's wall-clock seconds, CPU seconds and peak resident bytes."""
    answer = course_files("solutions") / "ladder" / ASSIGNMENT / f"{points}.py"
    command = [sys.executable, "-m", "labkit", "check", ASSIGNMENT, answer, "--edition", edition, "--json"]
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
    parser.add_argument("points", nargs="*", type=int, default=[60, 70, 80, 90, 100])
    parser.add_argument("--edition", default="builtin")
    arguments = parser.parse_args()
    good = True
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LABKIT_CACHE"] = cache
        print("Compiling the engine", flush=True)
        subprocess.run([sys.executable, "-c", "from labkit.mlu.engine import warm_up; warm_up()"], check=True)
        for points in arguments.points:
            for name in MODEL_CACHES:
                shutil.rmtree(Path(cache) / name, ignore_errors=True)
            for state in ("cold", "warm"):
                report, seconds, cpu, peak = measure(points, arguments.edition)
                print(
                    f"{points:>3}.py {state}: {seconds:5.1f} s ({cpu:.1f} s of CPU), {peak / 1e9:.2f} GB; "
                    f"{report['marks']}, H-mean {report['accuracy']:.3f}, kernel {report['kernel_ms']:.4f} ms and "
                    f"model {report['latency_ms']:.2f} ms simulated",
                    flush=True,
                )
                good &= report["marks"]["strict"] == points
                good &= arguments.edition != "builtin" or (seconds < MOST_SECONDS and peak < MOST_BYTES)
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
