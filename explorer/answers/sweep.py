"""A program's time at several values of one variable."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from explorer.answers.profile import machine_of
from explorer.answers.timing import timed_run
from explorer.base.errors import HloError
from explorer.hlo.ir import Module
from explorer.hlo.sizes import size_variables
from explorer.reference.made_up import made_up_arguments
from explorer.runtime.compilation import Compilation

MOST_VALUES = 64

Variant = Callable[[Any], tuple[Compilation, Sequence[Any]]]  # the program for one value, and its arguments


def check_values(name: str, given: Any) -> list[int | float]:
    """As plain numbers, rising, and each once."""
    hint = f"For example: {name}=[256, 1024, 4096]"
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise HloError(f"{name} needs a list of values, not {given!r}", hint=hint)
    values: list[int | float] = []
    for value in given:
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


def arguments_of_size(module: Module, name: str, value: Any) -> list[Any]:
    """Made up, for a module with a run-time size of that name."""
    (var,) = (var for var in size_variables(module) if var.name == name)
    if not (isinstance(value, int) and var.low <= value <= var.high):
        raise HloError(f"the size {name} cannot be {value}")
    return made_up_arguments(module, sizes={var: value})


def sweep(
    name: str, values: Sequence[Any], variant: Variant, target: str, progress: Callable[[str, float], None]
) -> dict[str, Any]:
    """A value that fails keeps its place, with the cause, unless all fail."""
    if target == "sim":
        raise HloError("the simulator gives no times", hint="Sweep on the target cpu or cuda.")
    points: list[dict[str, Any]] = []
    failures, machine, made_up = [], "", False
    for done, value in enumerate(values):
        progress(f"Timing {name} = {value:,} ({done + 1} of {len(values)})", done / len(values))
        try:
            compilation, arguments = variant(value)
            run = timed_run(compilation, target, arguments or ())
        except HloError as error:
            failures.append(error)
            points.append({"value": value, "error": error.cause})
            continue
        low, median, high = np.percentile(run.seconds, (25, 50, 75)).tolist()
        points.append({"value": value, "median": median, "low": low, "high": high, "runs": len(run.seconds)})
        machine, made_up = machine_of(run), made_up or bool(run.made_up)
        del compilation, arguments, run  # before the next, which is larger
    if len(failures) == len(values):
        raise failures[0]
    return {"variable": name, "target": target, "machine": machine, "made_up": made_up, "points": points}
