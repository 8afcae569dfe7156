"""Run a host program from Python, for kernels that are on a device."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.symbolic import evaluate
from explorer.compiler.loops import ir
from explorer.runtime.cuda.work import Launch, Repeat, Work

_PRIMS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "and": operator.and_,
    "eq": operator.eq,
    "lt": operator.lt,
    "convert": lambda selector: selector % 2**64,
}


class Host(Protocol):
    def launch(self, work: Work) -> None: ...

    def read(self, address: int, into: Array) -> None:
        """After all earlier launches."""

    def call_back(self, number: int) -> None: ...


class Memory(Protocol):
    def table(self, node: ir.Alloc) -> int: ...

    def temporary(self, name: str, offset: int) -> int: ...


def walk(main: ir.Function, arguments: Mapping[ir.Value, int], memory: Memory, host: Host) -> None:
    """Parameters that have no argument are the CPU's own. They read as zero, so nothing is ever cancelled."""
    _Walker(dict(arguments), memory, host).block(main.body)


class _Walker:
    def __init__(self, values: dict[ir.Value, Any], memory: Memory, host: Host) -> None:
        self.values, self.memory, self.host = values, memory, host
        self.issue: Callable[[Work], None] = host.launch

    def block(self, block: ir.Block) -> list[Any]:
        values = self.values
        for node in block.nodes:
            args = [values.get(arg) for arg in node.args]
            if isinstance(node, ir.Value):
                values[node] = self._value(node, args)
            elif isinstance(node, ir.Launch):
                if blocks := values[node.args[0]]:
                    self.issue(Launch(node.function, blocks, tuple(values[x] for x in node.args[1:])))
            elif isinstance(node, ir.If):
                self.block(node.then if args[0] else node.otherwise)
            elif isinstance(node, ir.While) and (trips := _trips(node)) is not None and _only_launches(node.body):
                self._repeat(node, args, trips)
            elif isinstance(node, ir.While):
                values.update(zip(node.carried, args))
                while self.block(node.test)[0]:
                    values.update(zip(node.carried, self.block(node.body)))
            else:
                assert isinstance(node, ir.Call)
                self.host.call_back(values[node.args[-1]])
        return [values[value] for value in block.yields]

    def _repeat(self, loop: ir.While, first: list[Any], trips: int) -> None:
        """Every step launches the same, so one is walked."""
        body: list[Work] = []
        outer, self.issue = self.issue, body.append
        self.values.update(zip(loop.carried, first))
        self.block(loop.body)
        self.issue = outer
        if body and trips > 0:
            self.issue(Repeat(trips, tuple(body)))

    def _value(self, node: ir.Value, args: list[Any]) -> Any:
        match node:
            case ir.Const():
                return node.value.item()
            case ir.Index():
                return evaluate(node.expr, dict(zip(node.variables, args)))
            case ir.Prim():
                return _PRIMS[node.op](*args)
            case ir.Alloc():
                return self.memory.table(node)
            case ir.Buffer():
                return self.memory.temporary(node.name, args[1])
        assert isinstance(node, ir.Load)
        scalar = np.zeros((), node.dtype.numpy)
        if args[0] is not None:
            self.host.read(args[0], scalar)
        return scalar.item()


def _trips(loop: ir.While) -> int | None:
    """A counted loop carries its count from 0, and compares it with a constant."""
    for node in loop.test.nodes:
        is_test = isinstance(node, ir.Prim) and node.op == "lt" and [node.args[0]] == loop.carried
        if is_test and isinstance(limit := node.args[1], ir.Const):
            return int(limit.value)
    return None


def _only_launches(block: ir.Block) -> bool:
    return not any(
        isinstance(node, ir.If | ir.Call) or (isinstance(node, ir.While) and _trips(node) is None)
        for node in ir.walk(block)
    )
