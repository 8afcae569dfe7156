"""How does the time grow? A program's time at several values of one variable."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from explorer.answers.exploration import Exploration, open_exploration
from explorer.answers.meshes.results import MeshPoint
from explorer.answers.meshes.sweep import sweep_meshes
from explorer.answers.running.execution import check_gives_times, run_and_time, target_to_run
from explorer.answers.running.profile import machine_of
from explorer.answers.running.racing import spread
from explorer.base.errors import HloError
from explorer.base.results import Rows
from explorer.hlo.ir import Module
from explorer.hlo.sizes import size_variables
from explorer.record.measurements import StoredSweep, SweepPoint
from explorer.reference.made_up import made_up_arguments
from explorer.runtime.compilation import Compilation
from explorer.sources.keywords import Keywords
from explorer.system.progress import in_the_cell

MOST_VALUES = 64

Variant = Callable[[Any], tuple[Compilation, Sequence[Any]]]  # the program for one value, and its arguments


def sweep(
    exploration: Exploration, make: Callable[[Any], Any] | None = None, /, **values: Any
) -> Rows[SweepPoint] | Rows[MeshPoint]:
    """Times the program at each value of one variable, as in `sweep(make, n=[256, 1024])`, and plots that in the
    Time tab.

    `make(value)` gives a source, or a tuple of a source and its arguments, which is compiled as this trace was. With no
    `make`, the variable is one of the module's run-time sizes. A value that fails keeps its row, with the cause.

    `sweep(mesh=[{"data": 64, "model": 4}, ...])` runs nothing. It compiles for each mesh, as `what_if` does, and plots
    one device's memory against the bytes that it sends. A number, as in `sweep(mesh=256)`, stands for every split of
    that many devices over the mesh's axes, or over those in `axes=["data", "model"]`.
    """
    if make is None and "mesh" in values and not has_size(exploration.compilation.module, "mesh"):
        if stray := values.keys() - {"mesh", "axes"}:
            raise HloError(f"a sweep over meshes takes mesh= and axes=, but not {min(stray)}=")
        with in_the_cell() as progress:
            return sweep_meshes(exploration, values["mesh"], values.get("axes"), progress)
    if len(values) != 1:
        raise HloError("a sweep takes one variable and its values", hint="For example: sweep(make, n=[256, 1024])")
    ((name, listed),), module = values.items(), exploration.compilation.module
    if make is None and not has_size(module, name):
        hint = f"Give a function that makes the program for each value: sweep(make, {name}=[256, 1024])"
        raise HloError(f"{module.name} has no run-time size {name}", hint=hint)
    if not (make is None or callable(make)):
        raise HloError(f"a sweep makes each program with a function, not with a {type(make).__name__}")
    variant = make and (lambda value: _compiled_alike(exploration.compilation, make(value)))
    return take_sweep(exploration, name, check_values(name, listed), variant)


def take_sweep(
    exploration: Exploration, name: str, values: Sequence[Any], variant: Variant | None, shown: float | None = None
) -> Rows[SweepPoint]:
    """With no `variant`, `name` is a run-time size. `shown` is the value at which the exploration was made."""
    target = target_to_run(exploration.compilation, None)
    check_gives_times(target, "Sweep on the target cpu or cuda.")
    points: Rows[SweepPoint] = Rows()
    failures, machine, made_up = [], "", variant is None
    variant = variant or partial(_resized, exploration.compilation, name)
    with in_the_cell() as progress:
        for done, value in enumerate(values):
            progress(f"Timing {name} = {value:,} ({done + 1} of {len(values)})", done / len(values))
            try:
                compilation, arguments = variant(value)
                run = run_and_time(compilation, target, arguments or ())
            except HloError as error:
                failures.append(error)
                points.append(SweepPoint(value, error=error.cause))
                continue
            points.append(SweepPoint(value, **spread(run.seconds)._asdict()))
            machine, made_up = machine_of(run), made_up or bool(run.made_up)
            del compilation, arguments, run  # before the next, which is larger
    if len(failures) == len(values):
        raise failures[0]
    exploration.measurements["sweep"] = StoredSweep(
        variable=name, target=str(target), machine=machine, made_up=made_up, points=list(points), shown=shown
    )
    exploration.tab = "Time"
    exploration.measurements_changed()
    return copy.deepcopy(points)


def check_values(name: str, listed: Any) -> list[int | float]:
    """As plain numbers, rising, and each once."""
    hint = f"For example: {name}=[256, 1024, 4096]"
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise HloError(f"{name} needs a list of values, not {listed!r}", hint=hint)
    values: list[int | float] = []
    for value in listed:
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise HloError(f"{name} can be swept over numbers from 0 up, not over {value!r}", hint=hint)
        values.append(int(value) if isinstance(value, numbers.Integral) else float(value))
        if len(values) > MOST_VALUES:
            raise HloError(f"a sweep takes at most {MOST_VALUES} values")
    if not values:
        raise HloError(f"{name} has no values", hint=hint)
    return sorted(set(values))


def has_size(module: Module, name: str) -> bool:
    return any(var.name == name for var in size_variables(module))


def _resized(compilation: Compilation, name: str, value: Any) -> tuple[Compilation, Sequence[Any]]:
    (var,) = (var for var in size_variables(compilation.module) if var.name == name)
    if not (isinstance(value, int) and var.low <= value <= var.high):
        raise HloError(f"the size {name} cannot be {value}")
    return compilation, made_up_arguments(compilation.module, sizes={var: value})


def _compiled_alike(own: Compilation, made: Any) -> tuple[Compilation, Sequence[Any]]:
    target = str(target_to_run(own, None))
    source, *arguments = made if isinstance(made, tuple) and made else (made,)
    alike = open_exploration(source, arguments, Keywords.parse(own.record.compiler, target, options=own.settings))
    return alike.compilation, alike.arguments
