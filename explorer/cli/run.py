"""`hlo-explorer run`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np

from explorer.answers import racing
from explorer.answers.checking import check
from explorer.answers.timing import Run, simulated_run, timed_run
from explorer.base import units
from explorer.base.arrays import arrays_of, describe
from explorer.base.dtypes import TOKEN, Array
from explorer.base.errors import HloError
from explorer.base.files import replacing
from explorer.cli.commands import check_output_of, open_trace
from explorer.cli.inputs import arguments_from
from explorer.cli.terminal import say, say_json, working
from explorer.compiler.compilation import ExplorerCompilation
from explorer.runtime.array_files import npz_of

_MOST_ELEMENTS_SHOWN = 64
_STATUS = {True: 0, False: 1, None: 3}
_MARKS = {True: ("✓ ", "green"), False: ("✗ ", "red"), None: ("", "yellow")}


def run(given: Namespace) -> int:
    if len(given.target or ()) > 1:
        raise HloError("run takes one --target", hint="To race two: hlo-explorer diff FILE FILE --target-b T --run")
    given.target = given.target or ["cpu"]
    check_output_of(given.outputs, given.file, *given.inputs)
    if given.compiler is None and not any(name.startswith("xla_") for name, _ in given.set or ()):
        given.compiler = "explorer"  # also for a dump or a saved trace, which hold no program
    exploration, target = open_trace(given.file, given)._exploration, given.target[0]
    compilation = exploration.compilation
    if problems := compilation.record.problems:
        raise problems[0]
    arguments = arguments_from(given.inputs, compilation.module) if given.inputs else []
    with working(f"Running on {target}") as progress:
        if target == "sim" and isinstance(compilation, ExplorerCompilation):
            done = simulated_run(compilation, arguments, progress)
        else:
            done = timed_run(compilation, target, arguments)
    results = [array for array in arrays_of(done.result) if array.dtype != TOKEN.numpy]
    if given.outputs:
        with replacing(given.outputs) as file:
            file.write(npz_of(results))
    with working("Checking against the reference"):
        verdict = check(compilation, done) if given.check else None
    if given.json:
        time = racing.spread(done.seconds)._asdict() if done.seconds else None
        outcome = {"target": target, "made_up": done.made_up, "results": list(map(_as_json, results)), "seconds": time}
        say_json({**outcome, "check": verdict and {"agrees": verdict.agrees, "summary": verdict.summary}})
    else:
        _print(done, results)
        if verdict:
            say(_MARKS[verdict.agrees][0] + verdict.summary, _MARKS[verdict.agrees][1])
    return _STATUS[verdict.agrees] if verdict else 0


def _print(done: Run, results: list[Array]) -> None:
    for array in results:
        say(describe(array), "bold")
        say(np.array2string(np.asarray(array), threshold=_MOST_ELEMENTS_SHOWN, max_line_width=120))
    if done.made_up:
        say(f"Made-up data (seed {done.seed}): {done.made_up}", "yellow")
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
