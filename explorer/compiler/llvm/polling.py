"""How a long kernel notices an interrupt. Most have no loop that is long enough, and so pay nothing."""

from __future__ import annotations

from explorer.base.symbolic import Dim, bounds, evaluate, variables
from explorer.compiler.llvm.writer import Writer
from explorer.compiler.loops import ir

STOPPING = "explorer_stopping"  # i32: not 0 while any call in the process is being cancelled
POLL = "explorer_poll"  # void (): does not return if the call that this thread works for is cancelled
_LONG = 1 << 26  # nodes that are executed: some tens of milliseconds
_RUN_TIME_SIZE = 1 << 16  # so that one loop over an array of such a size is not long, but two nested ones are


def long_loops(function: ir.Function) -> set[ir.Node]:
    """The host program has none: it polls at each launch and in each `while`."""
    found: set[ir.Node] = set()

    def cost(node: ir.Node) -> int:
        once = 1 + sum(cost(inner) for block in node.blocks for inner in block.nodes if inner.blocks)
        once += sum(len(block.nodes) for block in node.blocks)
        is_counted = isinstance(node, ir.For) and node.kind in ("serial", "unrolled")
        total = once * _most(node.extent) if isinstance(node, ir.For) and is_counted else once
        if isinstance(node, ir.While) or (is_counted and total > _LONG):
            found.add(node)
        return total

    if function.name != "main" or all(value.name != "cancelled" for value in function.parameters):
        for node in function.body.nodes:
            cost(node)
    return found


def _most(extent: Dim) -> int:
    if isinstance(extent, int):
        return extent
    high = bounds(extent)[1]
    if all(var.high < 1 << 31 for var in variables(extent)) or high < _RUN_TIME_SIZE:
        return int(high)
    guess = evaluate(extent, {var: int(min(var.high, _RUN_TIME_SIZE)) for var in variables(extent)})
    return int(min(high, max(guess, _RUN_TIME_SIZE)))


def poll(w: Writer) -> None:
    """At the end of a loop's body."""
    w.globals[STOPPING] = f"@{STOPPING} = external global i32"
    w.globals[POLL] = f"declare void @{POLL}() cold"
    stopping = w.let("i32", f"load volatile i32, ptr @{STOPPING}", "stopping")
    ask, resume = w.fresh("interrupted"), w.fresh("resume")
    w.do(f"br {w.let('i1', f'icmp ne {stopping}, 0', 'stopping.any')}, label {ask}, label {resume}")
    w.start(ask)
    w.call("void", POLL)
    w.do(f"br label {resume}")
    w.start(resume)
