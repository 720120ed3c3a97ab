"""What the GPU's optimiser, reconvergence and schedulers are worth: python benchmarks/gpu_inside.py"""

import statistics

from labkit import cuda
from labkit.labs.gpu_inside.polybench import WORKLOADS

POLYBENCH = [name for name in WORKLOADS if name != "FC"]


def figures(name: str, **options: object) -> dict[str, int]:
    with cuda.options(**options):
        launches = WORKLOADS[name].run().launches
    counters = ("machine_instructions", "warp_instructions", "cycles")
    largest = max((launch.listing for launch in launches), key=lambda listing: listing.registers)
    sums = {counter: sum(launch.counters[counter] for launch in launches) for counter in counters}
    return sums | {"registers": largest.registers, "values": largest.values}


def report(title: str, ratios: list[float]) -> None:
    changes = (statistics.geometric_mean(ratios), min(ratios), max(ratios))
    print(f"{title:<52}" + "".join(f"{ratio - 1:>+8.0%}" for ratio in changes))


def main() -> None:
    usual = {name: figures(name) for name in POLYBENCH}
    plain = {name: figures(name, optimise=False) for name in POLYBENCH}
    print(f"{'Nine PolyBench problems, simulated on caslab':<52}{'mean':>8}{'least':>8}{'most':>8}")
    for figure in ("machine_instructions", "warp_instructions", "cycles", "registers"):
        report(f"optimised against plain: {figure}", [usual[name][figure] / plain[name][figure] for name in POLYBENCH])
    report(
        "allocated registers against one for each value", [one["registers"] / one["values"] for one in usual.values()]
    )
    schedulers = [("scheduler", name) for name in ("round-robin", "two-level", "prefetch-aware")]
    for option, choice in [("reconvergence", "exit"), *schedulers]:
        ratios = [figures(name, **{option: choice})["cycles"] / usual[name]["cycles"] for name in POLYBENCH]
        report(f"{option}={choice} against the default: cycles", ratios)


if __name__ == "__main__":
    main()
