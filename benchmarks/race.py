"""Race our CPU code against XLA:CPU on the same HLO, turn about in one run.

python benchmarks/race.py [NAME or GROUP ...] [--seconds 1.5]

Both use all cores and default options, and each call returns new arrays. XLA's arguments are put on its device
beforehand. The figures are medians. Each compile starts with an empty cache.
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

import explorer
from explorer.answers.agreement import Verdict, compare_values
from explorer.answers.peak import cpu_peak
from explorer.base.options import Options
from explorer.compiler.llvm.compiler import usable_cores
from explorer.compiler.llvm.native import host_machine
from explorer.compiler.pipeline import run_passes
from explorer.hlo.costs import Costs
from explorer.reference.host_io import arrays_of
from explorer.xla.peer import compile_hlo

CALLS_A_TURN = 5
PAUSE = 0.002  # seconds between turns, in which the other side's threads stop spinning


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
    floor: float
    our_compile: float
    their_compile: float
    agreement: Verdict


def compile_afresh(text):
    with tempfile.TemporaryDirectory() as empty:
        os.environ["HLO_EXPLORER_CACHE"] = empty
        return timed(lambda: explorer.compile(text))


def product_flops(text):
    """Of dots and convolutions alone. What other ops need depends on the method."""
    *_, (_, (module, _), _) = run_passes(explorer.load(text), Options())
    costs = Costs(module)
    products = (op for c in module.computations for op in c.instructions if op.opcode in ("dot", "convolution"))
    return sum(costs.of(op).flops * (costs.frequency(op).counted or 0) for op in products)


def measure(workload, seconds, compiles):
    text, arguments = workload.text, workload.arguments()
    rounds = [(compile_afresh(text), timed(lambda: compile_hlo(text))) for _ in range(compiles)]
    (ours, _), (theirs, _) = rounds[-1]
    compile_times = (statistics.median(took for _, took in side) for side in zip(*rounds))
    results = ours(*arguments)
    # Each argument read once and each result written once, or the products at the peak rate.
    traffic = sum(array.nbytes for array in arrays_of((results, *arguments)))
    floor = cpu_peak().floor(product_flops(text), traffic)
    agreement = compare_values(results, theirs(*arguments))
    del results
    times = race([lambda: ours(*arguments), theirs.bind(*arguments)], seconds)
    return Figures(*times, floor, *compile_times, agreement)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each workload")
    parser.add_argument("--compiles", type=int, default=3, help="how often each is compiled")
    options = parser.parse_args()
    if unknown := set(options.names) - {*WORKLOADS, *(workload.group for workload in WORKLOADS.values())}:
        parser.error(f"there is no workload or group {', '.join(sorted(unknown))}")
    chosen = [w for w in WORKLOADS.values() if not options.names or {w.name, w.group} & set(options.names)]
    measure(WORKLOADS["max_pool_grad"], 0, 1)  # both compilers start up
    machine, peak = host_machine(), cpu_peak()
    print(f"{usable_cores()} cores of {machine.processor} ({machine.vector_bytes * 8}-bit vectors), ", end="")
    print(f"Python {platform.python_version()}, jax {jax.__version__}")
    print(f"Measured peak: {peak.flops / 1e9:.0f} GFLOP/s, {peak.bandwidth(1 << 25) / 1e9:.0f} GB/s for 32 MiB\n")
    print("| Workload | Floor, ms | Ours, ms | XLA, ms | Speed-up | Our compile, ms | XLA's, ms |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios, compile_ratios, faults = {}, [], []
    for workload in chosen:
        found = measure(workload, options.seconds, options.compiles)
        ratios.setdefault(workload.group, []).append(ratio := found.theirs / found.ours)
        compile_ratios.append(found.their_compile / found.our_compile)
        faults += [] if found.agreement.agrees else [f"{workload.name} {found.agreement.summary}"]
        runs = " | ".join(f"{seconds * 1e3:.2f}" for seconds in (found.floor, found.ours, found.theirs))
        compiles = f"{found.our_compile * 1e3:.0f} | {found.their_compile * 1e3:.0f}"
        print(f"| {workload.name} | {runs} | {ratio:.2f}x | {compiles} |", flush=True)
    print()
    for group, own in (ratios | {"compiling": compile_ratios}).items():
        print(f"{group}: {statistics.geometric_mean(own):.2f}x in geometric mean, {min(own):.2f}x at worst")
    print("\n".join(faults) or "All results agree with XLA's.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
