"""The peak memory of a run, ours against XLA:CPU's, on Linux.

python benchmarks/memory.py [NAME or GROUP ...]

Planned: the results and the temporaries, from our buffer plan and from XLA's memory analysis. Measured: by how much
the first call raises the peak of resident memory, in a fresh process that has compiled the module and holds its
arguments. That includes the stacks of the threads, and what a library allocates for itself.
"""

import argparse
import ctypes
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from workloads import WORKLOADS
from xla_peer import compile_for, put_on

import explorer
from explorer.base.options import Options
from explorer.base.targets import CPU
from explorer.compiler.compilation import ExplorerCompilation
from explorer.xla import jaxlib_api


def ours(workload):
    compilation, arguments = ExplorerCompilation(explorer.load(workload.text), [CPU], Options()), workload.arguments()
    run, plan = compilation.executable(CPU), compilation.codegen(CPU).buffers
    return plan.arena_bytes + sum(result.shape.bytes for result in plan.program.results), lambda: run(*arguments)


def theirs(workload):
    executable = compile_for("cpu", jaxlib_api.parse_hlo(workload.text))
    buffers, analysis = put_on("cpu", workload.arguments()), executable.get_compiled_memory_stats()
    return analysis.temp_size_in_bytes + analysis.output_size_in_bytes, lambda: jaxlib_api.execute(executable, buffers)


def resident_peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(compiler, name):
    planned, call = compiler(WORKLOADS[name])
    ctypes.CDLL(None).malloc_trim(0)  # or the call would use, unseen, what compiling has freed
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from what is resident now
    before = resident_peak()
    results = call()  # noqa: F841
    return planned, resident_peak() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=["model"])
    names = set(parser.parse_args().names)
    if unknown := names - {*WORKLOADS, *(workload.group for workload in WORKLOADS.values())}:
        parser.error(f"there is no workload or group {', '.join(sorted(unknown))}")
    print("| Workload | Planned, MiB | XLA's, MiB | Measured, MiB | XLA's, MiB |\n|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name in (w.name for w in WORKLOADS.values() if {w.name, w.group} & names):
            sides = [fresh.submit(measure, compiler, name).result() for compiler in (ours, theirs)]
            print(f"| {name} |", *(f"{size / 2**20:.2f} |" for pair in zip(*sides) for size in pair), flush=True)


if __name__ == "__main__":
    sys.exit(main())
