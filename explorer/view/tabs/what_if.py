"""What if?"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from explorer.answers import variants
from explorer.answers.editing import trial
from explorer.answers.editing.code import EDITED
from explorer.answers.editing.trial import Edit, Times
from explorer.answers.exploration import Exploration
from explorer.base import units
from explorer.base.errors import HloError
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.machines import is_cpu, parse_targets
from explorer.record.kernels import in_one_run
from explorer.record.record import Kernel
from explorer.runtime.compilation import Compilation
from explorer.view.questions import Question, Request
from explorer.view.tabs.calls import Calls

_COUNTERS = {
    "executions": "Warp instructions",
    "requests": "Global requests",
    "sectors": "Sectors moved",
    "bank_conflicts": "Bank conflicts",
    "divergent": "Divergent branches",
}


class WhatIfCalls(Calls):
    def what_if(self, *, target: str | Sequence[str] | None = None, **options: Any) -> Self:
        """The same input through the same compiler, with these options on top of this trace's own."""
        return self._of(variants.variant(self._exploration, parse_targets(target), options))

    def kernel_code(self, kernel: Kernel | str, language: str = "llvm", *, target: str | None = None) -> str:
        """A kernel's "llvm" or "ptx" as a module of its own, for `edit`. By default, that of the first such target."""
        return trial.kernel_code(_ours(self._exploration), _name(kernel), language, target)

    def edit(
        self,
        kernel: Kernel | str,
        text: str,
        language: str = "llvm",
        *,
        target: str | None = None,
        time_limit: float = trial.TIME_LIMIT,
    ) -> Edit:
        """Runs the program in a worker process with `text` as the kernel's code, checks its result against the
        reference, and times it against the original. With no GPU, the simulator gives counters in place of times.

        Code that does not compile, faults or runs past the time limit raises HloError. The trace stays as it is.
        """
        exploration = self._exploration
        return trial.try_edit(
            _ours(exploration), _name(kernel), text, language, target, exploration.arguments, time_limit
        )


def _name(kernel: Kernel | str) -> str:
    return kernel.name if isinstance(kernel, Kernel) else str(kernel).removeprefix("%")


def _ours(exploration: Exploration) -> ExplorerCompilation:
    if isinstance(exploration.compilation, ExplorerCompilation):
        return exploration.compilation
    if exploration.other is None:
        raise HloError("this trace holds no program to run", hint="Explore the program itself.")
    raise HloError("XLA takes no edited kernels", hint="Switch to our compiler to edit one.")


def _describe(request: Request) -> dict[str, Any]:
    """As extension/src/tabs/what-if takes it."""
    exploration, compilation = request.exploration, request.exploration.compilation
    try:
        controls = compilation.controls()
    except HloError as refusal:
        raise _sentence(refusal) from None
    compiled = [target for target in compilation.targets if target != "interpreter"]
    kinds = {"", *("cpu" if is_cpu(target) else "gpu" for target in compiled)}
    switches = {switch: value for switch, value in controls.switches.items() if switch.applies_to in kinds}
    is_ours = isinstance(compilation, ExplorerCompilation)
    return {
        "switches": [switch._asdict() | {"value": value} for switch, value in switches.items()],
        "passOption": controls.pass_option,
        "passes": [{"name": x, "isOn": x not in controls.disabled, "needed": y} for x, y in controls.passes.items()],
        "targets": compilation.targets,
        "menus": [{"label": label, "values": values} for label, values in controls.target_menus.items()],
        "effect": _effect(exploration.original, exploration) if exploration.original else None,
        "flags": _flags(compilation),
        "editable": trial.editable(request.record.targets) if is_ours else None,
    }


def _effect(original: Exploration, exploration: Exploration) -> str:
    before, after = _size(original), _size(exploration)
    return f"{f'Still {after}' if before == after else f'From {before} to {after}'} (counted). Compare has more."


def _size(exploration: Exploration) -> str:
    record = exploration.compilation.record
    return f"{units.counted(len(record.kernels), 'kernel')} moving {units.size(in_one_run(record.launched).bytes)}"


def _flags(compilation: Compilation) -> str:
    """What would follow `%%hlo` to give the same."""
    words = ["--compiler", compilation.record.compiler, "--target", *compilation.targets]
    if compilation.settings:
        words += ["--set", *(f"{name}={_spelt(name, value)}" for name, value in compilation.settings.items())]
    return " ".join(words)


def _spelt(name: str, value: object) -> str:
    if isinstance(value, Mapping):  # of functions, which only a variable can hold
        return name
    return repr(",".join(value) if isinstance(value, tuple) else value).replace("'", '"')


def _sentence(error: HloError) -> HloError:
    return HloError(f"{error.cause[0].upper()}{error.cause[1:]}. {error.hint}")


def _change(request: Request, targets: list[str], options: dict[str, Any]) -> None:
    request.view.progress("Compiling again")
    made = variants.variant(request.exploration, parse_targets(targets), options)
    record = made.compilation.record
    if record.problems and not record.kernels and request.record.kernels:  # the view that works is worth more
        raise record.problems[0]
    request.view.show(made)


def _reset(request: Request) -> None:
    request.view.show(request.exploration.original or request.exploration)


def _code(request: Request, kernel: str, language: str, target: str) -> str:
    return trial.kernel_code(_ours(request.exploration), kernel, language, target)


def _edit(request: Request, kernel: str, language: str, target: str, text: str) -> dict[str, Any]:
    def progress(doing: str) -> None:
        request.view.progress(doing.capitalize())

    exploration = request.exploration
    try:
        edit = trial.try_edit(
            _ours(exploration), kernel, text, language, target, exploration.arguments, progress=progress
        )
    except HloError as error:
        return {"fault": str(error), "line": error.line if error.span and error.span.source.name == EDITED else None}
    except KeyboardInterrupt:
        return {"fault": "Interrupted.", "line": None}
    rows = [_time_row("Program", edit.seconds, units.duration)] if edit.seconds else []
    rows += [_time_row("Kernel cycles", edit.cycles, _thousands)] if edit.cycles else []
    rows += [_count_row(title, *edit.counters[name]) for name, title in _COUNTERS.items() if name in edit.counters]
    return {
        "agrees": edit.agrees,
        "summary": edit.summary,
        "without_elements": edit.without_elements,
        "sameBits": edit.same_bits,
        "rows": rows,
        "method": _method(edit),
    }


def _time_row(title: str, times: Times, spell: Callable[[float], str]) -> list[str]:
    sides = (f"{spell(s.median)} ±{(s.high - s.low) / 2 / s.median:.0%}" for s in (times.original, times.edited))
    return [title, *sides, times.difference.words]


def _thousands(cycles: float) -> str:
    return f"{cycles / 1e6:.3g} M" if cycles >= 999_500 else f"{cycles / 1e3:.3g} k"


def _count_row(title: str, before: int, after: int) -> list[str]:
    change = "the same" if after == before else f"{after / before - 1:+.1%}" if before else "new"
    return [title, f"{before:,}", f"{after:,}", change]


def _method(edit: Edit) -> str:
    data = f" Made-up data: {edit.made_up}." if edit.made_up else ""
    if not (times := edit.seconds):
        return f"Simulated, for this kernel: the simulator gives no times.{data}"
    runs = f"{times.original.runs:,} and {times.edited.runs:,} runs"
    return f"Measured on {edit.device}, turn about: medians of {runs}, ± half the distance between the quartiles.{data}"


QUESTIONS = {
    "what-if": Question(_describe),
    "what-if-change": Question(_change),
    "what-if-reset": Question(_reset),
    "what-if-code": Question(_code),
    "what-if-edit": Question(_edit),
}
