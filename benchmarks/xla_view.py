"""The real XLA in the view, on a Flax transformer: how far links reach, how times add up, and how soon it opens.

python benchmarks/xla_view.py [links] [times] [opening]
"""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

PARTS = sys.argv[1:] or ["links", "times", "opening"]
if hasattr(os, "sched_setaffinity"):  # XLA takes its number of threads from this, when it starts
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax  # noqa: E402

from explorer import explore  # noqa: E402
from explorer.answers.running.execution import run_and_time  # noqa: E402
from explorer.api.trace import exploration_of  # noqa: E402
from explorer.base.targets import CPU  # noqa: E402
from explorer.jupyter.widget import view_of  # noqa: E402
from explorer.view.documents import documents_of  # noqa: E402
from explorer.xla import compile_from  # noqa: E402
from tests.xla.transformer import forward_and_gradient, share_that_reaches_python  # noqa: E402

SHAPE = (8, 128, 256)


def block_and_gradient():
    *functions, arguments = forward_and_gradient(1, SHAPE)
    for name, function in zip(("block", "gradient"), functions):
        trace = explore(function, *arguments)
        if "links" in PARTS:
            share, fusions = share_that_reaches_python(trace)
            print(f"{name}: {share:.1%} of {fusions} fusions reach a Python line")
        if "times" in PARTS:
            times = trace._compilation.kernel_times(run_and_time(trace._compilation, CPU))
            total = sum(times.seconds.values())
            print(
                f"{name}: {len(times.seconds)} of {len(trace.kernels)} kernels take {total * 1e3:.2f} ms, "
                f"{total / times.whole_run:.1%} of the profiled run's {times.whole_run * 1e3:.2f} ms"
            )


def opening():
    """From the moment XLA returns until the documents of the first view are made. The browser's part is not in it."""
    _, gradient, arguments = forward_and_gradient(6, SHAPE)
    read_dump, marks = compile_from.read_dump, []

    def marked(folder, **keywords):
        """XLA has finished, in this process or in its worker, when its dump is first read."""
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        marks.extend([time.perf_counter(), time.process_time(), size])
        return read_dump(folder, **keywords)

    compile_from.read_dump = marked
    start = time.perf_counter()
    trace = explore(gradient, *arguments)
    view_of(trace, exploration_of(trace)).mimebundle()
    names = [stage.name for stage in trace.stages]
    for key in ("overview", f"text/{names.index('python')}", f"graph/{names.index('fusion')}"):
        documents_of(exploration_of(trace)).read(key)
    end, busy = time.perf_counter(), time.process_time()
    finished, busy_before, size = marks
    instructions = sum(len(computation.instructions) for computation in trace.module.computations)
    print(f"six layers: {instructions:,} instructions, {len(trace.kernels)} kernels, {size / 1e6:.0f} MB of dump")
    print(f"  tracing, reading the input and XLA {finished - start:.1f} s")
    print(f"  first view {end - finished:.2f} s after XLA ({busy - busy_before:.2f} s of processor time)")


if __name__ == "__main__":
    print(f"jax {jax.__version__}, {'one core' if hasattr(os, 'sched_setaffinity') else 'all cores'}")
    if {"links", "times"} & set(PARTS):
        block_and_gradient()
    if "opening" in PARTS:
        opening()
