"""Which op makes the first NaN or Inf?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from explorer.answers.exploration import Exploration
from explorer.answers.running.arguments import made_up_notes
from explorer.answers.values import non_finite
from explorer.answers.values.arithmetic import Arithmetic, FlushingMachine
from explorer.answers.values.bound_module import BoundModule, bind_runnable, run_compiled
from explorer.answers.values.kept import keep, place_in_words
from explorer.answers.values.non_finite import NonFinite, NonFiniteCount, NonFiniteOp, OperandOrigin, OperandRead
from explorer.answers.values.walk import silent
from explorer.base.errors import HloError
from explorer.base.results import Result, Rows
from explorer.base.tables import Section, Table
from explorer.hlo.python_callbacks import has_effect
from explorer.record.python.source import code_at
from explorer.reference.host_io import CallbackError
from explorer.runtime.compilation import Compilation
from explorer.system.progress import Progress

_NONE_ON_MADE_UP_DATA = "No op makes a NaN or an Inf on made-up data, which is chosen to avoid them. Pass your own."
_NAMES = {"nan": "NaN", "inf": "Inf"}
_FLUSHING = "XLA flushes subnormal numbers to zero on this device. Without that, this op makes none."
_ONLY_XLA = "XLA's result holds {:,} {} that the reference's does not. The search for a departure finds the op."


class FirstNan(Result):
    """Where NaNs and Infs begin in a run of the reference interpreter.

    Constants, such as a mask's `-inf`, are not made by an op. The first NaN can be harmless, as in
    `where(x > 0, log(x), 0)`: the `origin` in `result` is the one that gets through.
    """

    nan: NonFiniteOp | None
    """The first op that makes a NaN where its operands have none."""
    inf: NonFiniteOp | None
    """The first op that makes an Inf from finite operands."""
    arguments: Rows[NonFiniteOp]
    """The arguments that hold a NaN or an Inf already."""
    result: dict[NonFinite, NonFiniteCount]
    """For "nan" and "inf", how many the module's result holds, and where they come from. Empty if a callback
    raised, and so ended the run."""
    made_up: str
    """The arguments and constants that were made up, in words, or ""."""
    notes: list[str]
    """Says so if XLA's own result has a NaN or an Inf that the reference's lacks, and which callbacks were called."""

    def sections(self) -> list[Section]:
        made = [found for found in (self.nan, self.inf) if found]
        none = _NONE_ON_MADE_UP_DATA if self.made_up else "No op makes a NaN or an Inf."
        shown = [section for found in made for section in _made_by(found)] or [none]
        held = [(x.name, x.shape, f"{x.count:,} {_NAMES[x.kind]}", str(x.element)) for x in self.arguments]
        origins = [(kind, each.count, each.origin) for kind, each in self.result.items() if each.origin]
        in_result = [f"{count:,} {_NAMES[kind]}, from {_origin(origin)}" for kind, count, origin in origins]
        return [
            *shown,
            Table(("argument", "shape", "already holds", "the first at"), held),
            f"The result holds {', and '.join(in_result) or 'no NaN and no Inf'}." * bool(self.result),
            *self.notes,
            *made_up_notes(self.made_up),
        ]


def _made_by(found: NonFiniteOp) -> Iterator[Section]:
    name = _NAMES[found.kind]
    place = place_in_words(found.source, found.where, found.device)
    yield f"The first {name} is made by {found.name} ({found.opcode}){place}."
    yield f"    {found.code}" if found.code else ""
    yield found.cause
    which = f"{found.count:,} of the elements of its {found.shape}, first at {found.element}"
    which = which if found.element else f"its {found.shape}"
    yield f"It gives {name} for {which}{', from:' if found.operands else '.'}"
    columns = 3 if any(read.origin for read in found.operands) else 2
    yield Table(("operand", "value", "which comes from")[:columns], [_row(read)[:columns] for read in found.operands])


def _row(read: OperandRead) -> tuple[str, str, str]:
    index = f"[{', '.join(':' if i is None else str(i) for i in read.element)}]" if read.element else ""
    return read.name + index, read.value, _origin(read.origin) if read.origin else ""


def _origin(found: OperandOrigin) -> str:
    return f"the {found.how} " * (found.how != "made") + found.name + place_in_words(found.source, "")


def first_nan(exploration: Exploration, *arguments: Any) -> FirstNan:
    """Runs the reference interpreter, and finds the first op that makes a NaN and the first that makes an Inf.

    `arguments` are the function's or the module's, by default the trace's. Those left out are made up.
    """
    return find_first_nan(exploration, arguments, silent)


def _only_in_xlas_result(compilation: Compilation, bound: BoundModule, kinds: Sequence[NonFinite]) -> list[str]:
    try:
        compiled = non_finite.counts(run_compiled(compilation, compilation.targets[0], bound))
    except HloError as error:
        if not bound.callbacks:
            raise
        return [f"XLA's result is unknown, since its own run ended early: {error.cause}"]
    return [_ONLY_XLA.format(compiled[kind], _NAMES[kind]) for kind in kinds if compiled[kind]]


def find_first_nan(exploration: Exploration, arguments: Sequence[Any], progress: Progress) -> FirstNan:
    bound, compilation = bind_runnable(exploration.compilation, exploration.bound(arguments)), exploration.compilation
    run = non_finite.NonFiniteSearch(bound, progress)
    notes = []
    try:
        result = run.search()
    except CallbackError as error:  # such as Equinox's error_if, when it sees the NaN
        if not (run.first or run.in_arguments):
            raise
        result, notes = {}, [f"The run ended early{place_in_words(run.source(error.callback), '')}: {error.cause}"]
    found = FirstNan(run.first.get("nan"), run.first.get("inf"), run.in_arguments, result, bound.made_up, notes)
    named = [op for op in (found.nan, found.inf, *(each.origin for each in result.values())) if op]
    for op in named:
        op.code = code_at(compilation.record, op.source)
    if named and isinstance(run.machine, FlushingMachine) and run.machine.has_flushed:
        unflushed = non_finite.NonFiniteSearch(replace(bound, arithmetic=Arithmetic()), progress)
        with suppress(CallbackError):
            unflushed.search()
        for op in named:
            if op.how == "made" and op.identity not in unflushed.makers:
                op.cause = _FLUSHING
    # XLA also rewrites arithmetic, as when it fuses a multiplication into a subtraction under a root.
    lacking = [kind for kind, each in result.items() if not each.count]
    has_effects = any(map(has_effect, bound.replay.callbacks))  # XLA's run would have them all once more
    is_xla_run = (
        bool(lacking) and compilation.record.traits.has_own_arithmetic and not (compilation.why_no_run or has_effects)
    )
    if is_xla_run:
        found.notes += _only_in_xlas_result(compilation, bound, lacking)
    found.notes += bound.replay.notes(is_xla_run)
    keep(exploration, arguments, "nan", found)
    return found
