"""Runs and times below the public calls."""

from explorer.answers.running.arguments import complete
from explorer.api.trace import exploration_of
from explorer.base.targets import CPU
from explorer.runtime.runs import Run


def kernel_times(trace, arguments=None):
    """On the CPU, with no run before them."""
    exploration = exploration_of(trace)
    given = exploration.arguments if arguments is None else arguments
    return exploration.compilation.kernel_times(Run(CPU, *complete(exploration.compilation, given), result=None))
