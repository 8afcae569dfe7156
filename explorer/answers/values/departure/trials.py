"""One trial: a module is compiled and run, and a run in f64 judges how its result differs from the reference's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from explorer.answers.agreement import Kind, as_f64, mismatches
from explorer.answers.values.referee import ReferenceRuns, against_reference, apart
from explorer.base.arrays import Value, arrays_of, token
from explorer.base.dtypes import TOKEN, Array
from explorer.base.options import Options
from explorer.base.targets import Target
from explorer.compiler.compilation import ExplorerCompilation
from explorer.hlo.ir import Module, module_lines
from explorer.hlo.shapes import leaves
from explorer.sources.text import load
from explorer.xla import jaxlib_api
from explorer.xla.compiling import CompileJob
from explorer.xla.remote import build_in_worker

RunModule = Callable[[Sequence[Value]], Value]
CompileModule = Callable[[Module], RunModule]


def text_of(module: Module) -> str:
    return "".join(f"{line}\n" for line, _ in module_lines(module, metadata=False))


def compile_with_ours(target: Target, options: Options) -> CompileModule:
    def compile(module: Module) -> RunModule:
        executable = ExplorerCompilation(module, [target], options).executable(target)
        return lambda arguments: executable(*arguments, outfeed=lambda _: None)

    return compile


def compile_with_xla(target: Target, options: Mapping[str, Any]) -> CompileModule:
    """In the worker, since text can make XLA abort."""
    jaxlib_api.check_installed()

    def compile(module: Module) -> RunModule:
        runs = build_in_worker(CompileJob(text_of(module), True, target, options), folder="").runs

        def run(arguments: Sequence[Value]) -> Value:
            assert runs
            results = iter(runs.run([x for x in arrays_of(tuple(arguments)) if x.dtype != TOKEN.numpy]))
            return tuple(token() if leaf.dtype is TOKEN else next(results) for leaf in leaves(module.entry.root.shape))

        return run

    return compile


def from_its_text(compiler: CompileModule) -> CompileModule:
    """What runs is then what the user gets."""
    return lambda module: compiler(load(text_of(module)))


@dataclass(frozen=True)
class Discrepancy:
    """In one array of a result. `element` is the first that differs."""

    kind: Kind
    why_unchecked: str
    result: int
    count: int
    size: int
    element: list[int]
    got: Any
    reference: Any
    f64: Any
    got_error: float  # the farthest that a differing element lies from the run in f64
    reference_error: float

    @property
    def is_noise(self) -> bool:
        return self.kind != "departs"

    @property
    def nearer(self) -> Literal["target", "reference", "neither"]:
        """Which of the two f64 bears out."""
        if self.is_noise or self.got_error == self.reference_error:
            return "neither"
        return "target" if self.got_error < self.reference_error else "reference"


def differences(runs: ReferenceRuns, got: Value, exact: bool) -> list[Discrepancy]:
    """`got` may hold the result's arrays in a flat tuple."""
    found = []
    for each in mismatches(got, runs.reference, partial(against_reference, runs, got), exact):
        ours, theirs = (np.asarray(arrays_of(value)[each.number]) for value in (got, runs.reference))
        at, wide = np.unravel_index(each.places[0], theirs.shape), runs.in_f64[each.number]
        errors = (_distance(array.flat[each.places], wide.flat[each.places]) for array in (ours, theirs))
        where = each.number, each.places.size, theirs.size, list(map(int, at))
        found.append(Discrepancy(each.kind, each.why_unchecked, *where, ours[at], theirs[at], wide[at], *errors))
    return found


def _distance(array: Array, wide: Array) -> float:
    return float(apart(as_f64(array), as_f64(wide)).max(initial=0))
