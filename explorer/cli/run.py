"""`hlo-explorer run`."""

from __future__ import annotations

import re
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from explorer.analysis import racing
from explorer.analysis.checking import check
from explorer.analysis.timing import Run, simulated_run, timed_run
from explorer.cli.commands import open_trace
from explorer.cli.terminal import say, say_json, working
from explorer.dtypes import TOKEN, Array
from explorer.errors import HloError
from explorer.files import replacing
from explorer.hlo.ir import Module
from explorer.hlo.shapes import ArrayShape, Shape
from explorer.outside import arrays_of, describe, token
from explorer.pipeline import Compilation
from explorer.reference.made_up import made_up_arguments
from explorer.ui import units
from explorer.ui.explore import names_stored

_MOST_ELEMENTS_SHOWN = 64
_STATUS = {True: 0, False: 1, None: 3}
_MARKS = {True: ("✓ ", "green"), False: ("✗ ", "red"), None: ("", "yellow")}


def run(given: Namespace) -> int:
    if len(given.target or ()) > 1:
        raise HloError("run takes one --target", hint="To race two: hlo-explorer diff FILE FILE --target-b T --run")
    given.target = given.target or ["cpu"]
    if given.compiler is None and names_stored(
        Path(given.file)
    ):  # neither holds a program, so ours compiles its module
        given.compiler = "explorer"
    subject, target = open_trace(given.file, given)._subject, given.target[0]
    compilation = subject.compilation
    if problems := compilation.record.problems:
        raise problems[0]
    arguments, gaps = _arguments(compilation.module, given.inputs)
    with working(f"Running on {target}") as progress:
        if target == "sim" and isinstance(compilation, Compilation):
            done = simulated_run(compilation, arguments, progress)
        else:
            done = timed_run(compilation, target, arguments)
    results = [array for array in arrays_of(done.result) if array.dtype != TOKEN.numpy]
    if given.outputs:
        with replacing(given.outputs) as file:
            np.savez(file, *map(np.asarray, results))
    with working("Checking against the reference"):
        verdict = check(compilation, done) if given.check else None
    made_up = ", ".join(filter(None, [*gaps, done.made_up]))
    if given.json:
        time = racing.spread(done.seconds)._asdict() if done.seconds else None
        outcome = {"target": target, "made_up": made_up, "results": list(map(_as_json, results)), "seconds": time}
        say_json({**outcome, "check": verdict and verdict._asdict()})
    else:
        _print(done, results, made_up)
        if verdict:
            say(_MARKS[verdict.agrees][0] + verdict.summary, _MARKS[verdict.agrees][1])
    return _STATUS[verdict.agrees] if verdict else 0


def _print(done: Run, results: list[Array], made_up: str) -> None:
    for array in results:
        say(describe(array), "bold")
        say(np.array2string(np.asarray(array), threshold=_MOST_ELEMENTS_SHOWN, max_line_width=120))
    if made_up:
        say(f"Made-up data (seed {done.seed}): {made_up}", "yellow")
    if not done.seconds:
        say("Simulated, so there is no time.")
        return
    low, median, high, runs = racing.spread(done.seconds)
    middle = f"the median of {runs:,} runs, whose middle half took {units.duration(low)} to {units.duration(high)}"
    say(f"{units.duration(median)} on {done.target}: {middle if runs > 1 else 'one run'}")


def _as_json(array: Array) -> dict[str, Any]:
    """JSON has no NaN, infinity or complex number, so those are strings."""

    def element(value: Any) -> Any:
        return value if not isinstance(value, complex) and np.isfinite(value * 1.0) else str(value)

    first = np.asarray(array).flat[:_MOST_ELEMENTS_SHOWN].tolist()
    return {"shape": describe(array), "first_elements": list(map(element, first))}


def _arguments(module: Module, path: Path | None) -> tuple[list[Any], list[str]]:
    """Also gives the names of those that had to be made up to fill a gap. The run makes up those at the end."""
    stored = _read(path) if path else {}

    def take(shape: Shape, keys: list[str]) -> Any:
        if not isinstance(shape, ArrayShape):
            parts = tuple(take(each, [f"{key}.{k}" for key in keys]) for k, each in enumerate(shape.elements))
            if any(part is None for part in parts) and any(part is not None for part in parts):
                raise HloError(f"{path} has only a part of the tuple {keys[0]}")
            return None if any(part is None for part in parts) else parts
        array = next((stored.pop(key) for key in keys if key in stored), token() if shape.dtype is TOKEN else None)
        # NumPy stores a type that it lacks, such as bfloat16, as raw bytes.
        is_raw = array is not None and array.dtype.type is np.void and array.itemsize == shape.dtype.numpy.itemsize
        return array.view(shape.dtype.numpy) if array is not None and is_raw else array

    parameters = module.entry.parameters
    short = [re.sub(r"\.[0-9]+$", "", op.name) for op in parameters]  # JAX calls x something like x.1
    found = [
        take(op.shape, [op.name, f"arr_{k}", *([short[k]] if short.count(short[k]) == 1 else [])]) if stored else None
        for k, op in enumerate(parameters)
    ]
    if stored:
        hint = f"The parameters are {', '.join(op.name for op in parameters) or 'none'}. arr_0, arr_1... name them too."
        raise HloError(f"{path} has the array {next(iter(stored))}, which is no parameter", hint=hint)
    while found and found[-1] is None:
        found.pop()
    gaps = [k for k, value in enumerate(found) if value is None]
    fillers = made_up_arguments(module) if gaps else []
    return [fillers[k] if k in gaps else value for k, value in enumerate(found)], [parameters[k].name for k in gaps]


def _read(path: Path) -> dict[str, Array]:
    try:
        stored = np.load(path, allow_pickle=False)
        return {"arr_0": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except OSError as error:
        raise HloError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise HloError(f"{path} is not a file of plain arrays", hint="np.savez(path, x=x, y=y) writes one.") from None
