"""The cycles of each ladder answer of the GPU labs: simulated on the rubric's timed case, and as an H100 took them.

python benchmarks/simt_ladders.py [ASSIGNMENT ...]
"""

import json
import sys
import time
import tomllib
from pathlib import Path

import labkit
from labkit import labs
from labkit.marking.rubric import load_rubric
from labkit.paths import course_files

RECORDED = json.loads((Path(__file__).parent / "h100" / "ladders.json").read_text(encoding="utf-8"))["cases"]


def main(*assignments: str) -> None:
    for assignment in assignments or ("sbc-simt", "nms-simt", "bmm-simt"):
        task = labs.find(assignment)
        rubric = tomllib.loads(load_rubric(task, "strict").text)
        case = next(case for case in task.cases(labs.PUBLIC_SEED) if case.timed)
        inputs = case.make_inputs()
        print(f"\n{assignment:<9}{'simulated':>11}{'times':>8}{'limit':>7}{'instructions':>14}{'CPU s':>7}  real H100")
        for points, tier in rubric["tiers"].items():
            answer = labkit.load(course_files("solutions") / "ladder" / assignment / f"{points}.py")
            start = time.process_time()
            with labkit.device(rubric["device"]):
                run = task.run(answer[task.launcher], case, inputs, task.expected(case, inputs))
            seconds, limit = time.process_time() - start, tier.get("kernel_cycles", {}).get("times_reference", "")
            instructions = sum(launch.counters["warp_instructions"] for launch in run.launches)
            rung = f"{assignment}/{points}/"
            real = [f"{each['cycles']:,} for {name[len(rung) :]}" for name, each in RECORDED.items() if rung in name]
            print(
                f"{points:<9}{run.cycles:>11,}{run.cycles / rubric['measured']['kernel_cycles']:>8.2f}{limit:>7}"
                f"{instructions:>14,}{seconds:>7.1f}  {'; '.join(real)}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
