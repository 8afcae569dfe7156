"""Race our CPU code against XLA:CPU on the same HLO, timed in alternation in one process.

python benchmarks/race.py [NAME or GROUP ...] [--seconds 1.5]

Both use all cores and default options, and each call returns new arrays. XLA's arguments are put on its device
beforehand. Run times are medians. A compile time is that of the first compile, with an empty cache.
"""

import argparse
import os
import platform
import statistics
import sys
import tempfile
import time
from typing import NamedTuple

import jax
from workloads import WORKLOADS
from xla_peer import compile_hlo

import explorer
from explorer.answers.agreement import compare_values
from explorer.base.arrays import arrays_of
from explorer.base.options import Options
from explorer.compiler.cpu.peak import cpu_peak
from explorer.compiler.llvm.compiler import usable_cores
from explorer.compiler.llvm.native import host_machine
from explorer.compiler.pipeline import run_passes
from explorer.hlo.costs import Costs
from explorer.record.measurements import bandwidth, floors

CALLS_A_TURN = 5
PAUSE = 0.002  # seconds between turns, in which the other side's threads stop spinning
WARM_UP = "HloModule m\nENTRY e {\n x = f32[4] parameter(0)\n ROOT y = f32[4] negate(x)\n}"


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def race(contestants, seconds):
    times = [[] for _ in contestants]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < 2 * CALLS_A_TURN:
        for call, own in zip(contestants, times):
            time.sleep(PAUSE)
            own += [timed(call)[1] for _ in range(CALLS_A_TURN)]
    return [statistics.median(own) for own in times]


class Figures(NamedTuple):
    ours: float
    theirs: float
    our_compile: float
    their_compile: float
    fault: str  # how the results differ, if they do

    HEADINGS = "Ours, ms | XLA, ms | Speed-up | Our compile, ms | XLA's, ms"

    def cells(self):
        runs = f"{self.ours * 1e3:.2f} | {self.theirs * 1e3:.2f} | {self.theirs / self.ours:.2f}x"
        return f"{runs} | {self.our_compile * 1e3:.0f} | {self.their_compile * 1e3:.0f}"


def first_compile(source):
    with tempfile.TemporaryDirectory() as empty:
        os.environ["HLO_EXPLORER_CACHE"] = empty
        return timed(lambda: explorer.compile(source))


def product_flops(text):
    """Of dots and convolutions alone. What other ops need depends on the method."""
    *_, (_, (module, _), _) = run_passes(explorer.load(text), Options())
    costs = Costs(module)
    products = (op for c in module.computations for op in c.instructions if op.opcode in ("dot", "convolution"))
    return sum(costs.of(op).flops * (costs.frequency(op).counted or 0) for op in products)


def measure(workload, seconds):
    """The floor, and the figures."""
    text, arguments = workload.text, workload.arguments()
    (ours, our_compile), (theirs, their_compile) = first_compile(text), timed(lambda: compile_hlo(text))
    results = ours(*arguments)
    # Each argument read once and each result written once, or the products at the peak rate.
    traffic = sum(array.nbytes for array in arrays_of((results, *arguments)))
    floor = max(floors(cpu_peak(), product_flops(text), traffic))
    agreement = compare_values(results, theirs(*arguments))
    del results
    times = race([lambda: ours(*arguments), theirs.bind(*arguments)], seconds)
    return floor, Figures(*times, our_compile, their_compile, "" if agreement.agrees else agreement.summary)


def print_machine():
    machine, peak = host_machine(), cpu_peak()
    print(f"{usable_cores()} cores of {machine.processor} ({machine.vector_bytes * 8}-bit vectors), ", end="")
    print(f"Python {platform.python_version()}, jax {jax.__version__}")
    print(f"Measured peak: {peak['flops'] / 1e9:.0f} GFLOP/s, {bandwidth(peak, 1 << 25) / 1e9:.0f} GB/s for 32 MiB\n")


def print_summary(groups):
    """Takes the figures by group and name, and says whether any result differs."""
    every = {name: found for group in groups.values() for name, found in group.items()}
    speed_ups = {title: [each.theirs / each.ours for each in group.values()] for title, group in groups.items()}
    speed_ups["first compiles"] = [each.their_compile / each.our_compile for each in every.values()]
    print("\n| Speed-up | Median | Geometric mean | Worst |\n|---|--:|--:|--:|")
    for title, ratios in speed_ups.items():
        cells = (f"{summarise(ratios):.2f}x" for summarise in (statistics.median, statistics.geometric_mean, min))
        print(f"| {title} | {' | '.join(cells)} |")
    faults = [f"{name} {found.fault}" for name, found in every.items() if found.fault]
    print("", *(faults or ["All results agree with XLA's."]), sep="\n")
    return bool(faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each workload")
    options = parser.parse_args()
    if unknown := set(options.names) - {*WORKLOADS, *(workload.group for workload in WORKLOADS.values())}:
        parser.error(f"there is no workload or group {', '.join(sorted(unknown))}")
    chosen = [w for w in WORKLOADS.values() if not options.names or {w.name, w.group} & set(options.names)]
    first_compile(WARM_UP), compile_hlo(WARM_UP)  # both compilers start up
    print_machine()
    print(f"| Workload | Floor, ms | {Figures.HEADINGS} |\n|---|{'--:|' * 6}")
    groups = {}
    for workload in chosen:
        floor, found = measure(workload, options.seconds)
        groups.setdefault(workload.group, {})[workload.name] = found
        print(f"| {workload.name} | {floor * 1e3:.2f} | {found.cells()} |", flush=True)
    return print_summary(groups)


if __name__ == "__main__":
    sys.exit(main())
