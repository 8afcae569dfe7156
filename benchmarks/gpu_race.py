"""Run the GPU tests, then race our kernels against XLA:GPU on the same HLO.

python benchmarks/gpu_race.py [NAME or GROUP ...] [--no-tests]

It runs from the source tree, with numpy, ml_dtypes, llvmlite, cuda-bindings and jax with its CUDA plugin; the tests
need pytest too. Both sides have their arguments on the GPU and leave their results there.
docs/internals/testing.md has the method.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or XLA would take most of the GPU's memory

import llvmlite  # noqa: E402

from benchmarks.workloads import WORKLOADS  # noqa: E402
from benchmarks.xla_peer import compile_for, compile_hlo, put_on  # noqa: E402
from explorer import HloError, load  # noqa: E402
from explorer.answers.agreement import compare_values  # noqa: E402
from explorer.base.arrays import arrays_of  # noqa: E402
from explorer.base.options import Options  # noqa: E402
from explorer.base.targets import CUDA  # noqa: E402
from explorer.compiler.compilation import ExplorerCompilation  # noqa: E402
from explorer.compiler.pipeline import backend_for  # noqa: E402
from explorer.runtime.cuda.discovery import why_no_gpu  # noqa: E402
from explorer.runtime.cuda.drivers import open_device  # noqa: E402
from explorer.runtime.cuda.timing import Stopwatch, time_on_gpu  # noqa: E402
from explorer.xla import jaxlib_api  # noqa: E402

STREAMING = ("gelu", "softmax", "layer_norm")
SHARE_OF_COPY = 0.8
TURNS, TURN_SECONDS, MOST_CALLS = 3, 0.05, 50


@dataclass
class Times:
    """Seconds a call. `busy` is None where the profiler saw no GPU."""

    wall: float
    busy: float | None


def busy_seconds(profile):
    """How long at least one of the GPU's streams was at work."""
    planes = [plane for plane in profile.planes if plane.name.startswith("/device:GPU")]
    streams = [line for plane in planes for line in plane.lines if line.name.startswith("Stream")]
    total = reached = 0
    for start, end in sorted((e.start_ns, e.start_ns + e.duration_ns) for line in streams for e in line.events):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total / 1e9 or None


def profiled(run, calls):
    profiler = jaxlib_api.jax().profiler
    settings = profiler.ProfileOptions()
    settings.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with profiler.trace(folder, profiler_options=settings):
            run(calls)
        busy = busy_seconds(profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb")))))
    return busy and busy / calls


def race(contestants):
    """Each contestant makes so many calls back to back, and then waits for the GPU."""

    def wall(run, calls):
        start = time.perf_counter()
        run(calls)
        return (time.perf_counter() - start) / calls

    for run in contestants:
        run(2)
    calls = min(MOST_CALLS, 1 + int(TURN_SECONDS / max(wall(run, 1) for run in contestants)))
    turns = [[wall(run, calls) for run in contestants] for _ in range(TURNS)]
    return [Times(statistics.median(own), profiled(run, calls)) for run, own in zip(contestants, zip(*turns))]


def measure(text, arguments, options, platform):
    """Our times, XLA's, and whether we agree with XLA:CPU, which unlike XLA:GPU multiplies f32 in full."""
    executable = ExplorerCompilation(load(text), [CUDA], options).executable(CUDA)
    agreement = compare_values(executable(*arguments), compile_hlo(text)(*arguments))
    peer, buffers = compile_for(platform, jaxlib_api.parse_hlo(text)), put_on(platform, arguments)

    def theirs(calls):
        for _ in range(calls - 1):
            peer.execute(buffers)
        jaxlib_api.execute(peer, buffers)

    def ours(calls):
        for _ in range(calls):
            call.execute()
        executable.runner.device.synchronise()

    with executable.runner.call(*executable.bind(arguments)) as call:
        call.upload()
        return *race([ours, theirs]), agreement


def with_rows(workload, rows):
    """The text and the arguments of a workload whose first parameter has another number of rows."""
    first = re.compile(rf"\[{re.search(r'[0-9]+(?=,)', workload.parameters[0])[0]}\b")
    resized = replace(workload, parameters=[first.sub(f"[{rows}", shape) for shape in workload.parameters])
    return first.sub(f"[{rows}", workload.text), resized.arguments()


def bandwidths(text, arguments, options):
    """Bytes a second, read plus written: of the program, and of the driver's copy of as many."""
    executable = ExplorerCompilation(load(text), [CUDA], options).executable(CUDA)
    result, seconds, _ = time_on_gpu(executable, arguments, cold=True)
    moved, device = sum(x.nbytes for x in [*arguments, *arrays_of(result)]), open_device(options.driver)
    source, target = device.allocate(moved // 2), device.allocate(moved // 2)
    device.copy_to_device(source, arguments[0])
    copies = Stopwatch(device, cold=True).samples(lambda: device.copy_on_device(target, source, moved // 2))
    device.free(source)
    device.free(target)
    return moved / statistics.median(seconds), moved / statistics.median(copies)


def report_race(programs, options, platform="cuda"):
    """`programs` yields name, group, text and arguments. Gives what went wrong."""
    print("| Workload | Ours, µs busy | XLA, µs busy | Speed-up | Ours, µs wall | XLA, µs wall | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios, faults = {}, []
    for name, group, text, arguments in programs:
        try:
            ours, theirs, agreement = measure(text, arguments, options, platform)
        except HloError as error:
            faults.append(f"{name} did not run, and is in no mean: {error.cause}")
            continue
        faults += [] if agreement.agrees else [f"{name} {agreement.summary}"]
        cells = []
        for clock in ("busy", "wall"):
            we, they = getattr(ours, clock), getattr(theirs, clock)
            ratios.setdefault((group, clock), []).append(they / we if we and they else None)
            cells.append(f"{we * 1e6:.1f} | {they * 1e6:.1f} | {they / we:.2f}x" if we and they else "- | - | -")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print()
    for (group, clock), own in ratios.items():
        if None in own:
            print(f"{group}, {clock}: no mean, since the profiler did not see every run on the GPU")
            continue
        mean = statistics.geometric_mean(own)
        aim = f" (aim 1.00x: {'met' if mean >= 1 else 'missed'})" * ((group, clock) == ("fusion", "busy"))
        print(f"{group}, {clock}: {mean:.2f}x in geometric mean of {len(own)}, {min(own):.2f}x at worst{aim}")
    return faults


def report_bandwidth(workloads, rows, options):
    for workload in workloads:
        ours, copy = bandwidths(*with_rows(workload, rows), options)
        aim = f"aim {SHARE_OF_COPY:.0%}: {'met' if ours >= SHARE_OF_COPY * copy else 'missed'}"
        rates = f"{ours / 1e9:,.0f} GB/s, {ours / copy:.0%} of a copy's {copy / 1e9:,.0f}"
        print(f"{workload.name}, {rows:,} rows: {rates} ({aim})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--driver", choices=["cuda-bindings", "pycuda"], default="cuda-bindings")
    parser.add_argument("--math", choices=["libdevice", "inline"])
    parser.add_argument("--fast-math", action="store_true")
    parser.add_argument("--rows", type=int, default=65536, help="for the bandwidth: far more than the L2 cache holds")
    given = parser.parse_args()
    if unknown := set(given.names) - {*WORKLOADS, *(workload.group for workload in WORKLOADS.values())}:
        parser.error(f"there is no workload or group {', '.join(sorted(unknown))}")
    chosen = [w for w in WORKLOADS.values() if not given.names or {w.name, w.group} & set(given.names)]
    options, faults = Options.parse(driver=given.driver, math=given.math, fast_math=given.fast_math), []
    if not given.no_tests and subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/gpu"], cwd=ROOT).returncode:
        faults.append("The GPU tests did not pass.")
    if missing := why_no_gpu(options):
        print(f"No race: {missing.cause}.", *faults)
        return bool(faults)
    jax, gpu = jaxlib_api.jax(), backend_for(CUDA, options)
    print(f"{open_device(options.driver).name}, {gpu.machine.processor}, {gpu.options.math} math, ", end="")
    print(f"{options.driver}, llvmlite {llvmlite.__version__}, jax {jax.__version__}\n")
    if jax.default_backend() == "gpu":
        faults += report_race(((w.name, w.group, w.text, w.arguments()) for w in chosen), options)
    else:
        faults.append("No race: jax does not see the GPU. Install jax[cuda13].")
    report_bandwidth([w for w in chosen if w.name in STREAMING], given.rows, options)
    print("\n".join(faults) or "All results agree with XLA:CPU's.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
