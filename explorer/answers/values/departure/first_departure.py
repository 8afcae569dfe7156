"""The answer: a run of the whole module, the search that follows it, and what that found in words."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.answers.agreement import GRAVEST_FIRST, Kind, Verdict, why_says_nothing
from explorer.answers.exploration import Exploration
from explorer.answers.running.arguments import made_up_notes
from explorer.answers.values.arithmetic import Arithmetic
from explorer.answers.values.bound_module import BoundModule, bind_runnable, run_compiled
from explorer.answers.values.departure import trials
from explorer.answers.values.departure.cutting import cut, flattened, for_any_compiler
from explorer.answers.values.departure.search import DepartingPiece, DepartureSearch
from explorer.answers.values.kept import LocatedOp, keep, place_in_words
from explorer.answers.values.referee import ReferenceRuns
from explorer.answers.values.replay import MAY_VARY
from explorer.answers.values.walk import silent
from explorer.base.arrays import Value, arrays_of
from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.files import check_output, replacing
from explorer.base.provenance import Lineage
from explorer.base.results import Result, optional
from explorer.base.tables import Section, Table
from explorer.base.targets import CPU, SIM, Target
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.passes.effects import is_random
from explorer.hlo.ir import Module
from explorer.hlo.python_callbacks import callbacks_in
from explorer.record.python.source import code_at
from explorer.record.python.user_lines import user_lines
from explorer.record.record import Kernel, Record
from explorer.runtime.array_files import npz_of
from explorer.runtime.cuda.discovery import why_no_gpu
from explorer.system.progress import Progress
from explorer.xla import jaxlib_api

_TARGETS = ("cpu", "sim", "cuda", "xla")
_ANEW = "The code of this trace cannot run here. Its input was compiled anew, for this machine and with no options."
_ALIKE = 8  # an order of summation alone can cost this factor
_NEARER = {
    "reference": "The module run in f64 bears out the reference.",
    "target": "The module run in f64 is nearer to {target}, so the reference loses more precision or range.",
    "neither": "The module run in f64 bears out neither.",
}


class Reproducer(Result):
    """A module that shows a difference, with its arguments."""

    text: str
    """The module, as HLO."""
    arrays: list[Array]
    """Its arguments. An array of a type that NumPy lacks enters as f32, and the module converts it."""


class DepartingOp(Reproducer, trials.ArrayDifference, LocatedOp):
    """The first op that departs. The module holds it and as few of the ops before it as still make it depart."""

    opcode: str
    """Its opcode."""
    kernel: str | None
    """The kernel that computes it, where that is known."""
    where: str
    """The branch or loop that it ran in, such as "iteration 3 of while.5", or ""."""
    code: str
    """The text of that line, or "" if the trace lacks it."""
    device: int | None = optional()
    """The device that it ran on, where several have values of their own."""


class FirstDeparture(Result):
    """A target's result against the reference interpreter's, and the op at which the two part."""

    target: str
    """What ran: "cpu", "sim", "cuda" or "XLA"."""
    exact: bool
    """Whether any other bit counted as a difference."""
    made_up: str
    """The arguments and constants that were made up, in words, or ""."""
    result: trials.ArrayDifference | None
    """The gravest difference in the module's result, if there is one."""
    departure: DepartingOp | Reproducer | None
    """The op that departs. Where no part of the module departs on its own, it has only `text` and `arrays`."""
    verdict: Kind
    """One of "agrees", "noise" (it differs only by rounding), "departs" and "unchecked"."""
    agrees: bool | None
    """True for "agrees" and "noise", False for "departs", and None for "unchecked"."""
    summary: str
    """The finding in words."""
    notes: list[str]
    """Says so if the trace's own code could not run, and its input was compiled anew. Says which callbacks
    were called."""

    def sections(self) -> list[Section]:
        shown: list[Section] = [self.summary]
        op = self.departure if isinstance(self.departure, DepartingOp) else None
        if op and op.source:
            shown.append(f"    {op.source}  {op.code}")
        if self.result:
            rows = [_row(f"result {self.result.output}", self.result, self.result.f64)]
            if op:  # its run in f64 starts from inputs that are rounded already, and so judges nothing
                rows.append(_row(f"{op.name}, cut out", op, ""))
            shown.append(Table(("", "differing", "first", self.target, "reference", "f64"), rows))
        if self.departure:
            shown.append("departure.text and departure.arrays hold a module that shows it.")
        return [*shown, *self.notes, *made_up_notes(self.made_up)]


def _row(title: str, found: trials.ArrayDifference, f64: str) -> list[str]:
    return [title, f"{found.count:,} of {found.size:,}", str(found.element), found.got, found.reference, f64]


def first_departure(
    exploration: Exploration,
    *arguments: Any,
    target: str | None = None,
    exact: bool = False,
    save: str | os.PathLike[str] | None = None,
) -> FirstDeparture:
    """Runs compiled code and the reference interpreter and, if their results differ, finds the first op that departs.

    `arguments` are the function's or the module's, by default the trace's, and those left out are made up. `target` is
    "cpu", "sim", "cuda" or "xla", by default the trace's own. With `exact`, any other bit counts as a difference.
    `save="bug"` writes a small module that shows the departure to bug.hlo, and its arguments to bug.npz.
    """
    files = [] if save is None else _files_for(Path(save).expanduser())
    for file in files:
        check_output(file, [exploration.compilation.record.module.read_from])
    found = find_departure(exploration, arguments, target, exact, silent)
    if files and found.departure:
        with replacing(files[0]) as text, replacing(files[1]) as arrays:
            text.write(found.departure.text.encode())
            arrays.write(npz_of(found.departure.arrays))
    return found


def _files_for(path: Path) -> list[Path]:
    stem = path.with_suffix("") if path.suffix in (".hlo", ".npz") else path
    return [Path(f"{stem}.hlo"), Path(f"{stem}.npz")]


def _own_targets(record: Record) -> list[str]:
    """Here XLA counts as a target, beside those of our compiler."""
    return ["xla"] if record.compiler == "xla" else record.targets


def targets_to_check(exploration: Exploration) -> list[str]:
    """Those that can run here, with the trace's own first."""
    compilation = exploration.compilation
    can_run = {"cuda": not why_no_gpu(compilation.options), "xla": jaxlib_api.is_installed()}
    gpu = "cuda" if can_run["cuda"] else str(SIM)
    own = (gpu if Target.recorded(name).capability else name for name in _own_targets(compilation.record))
    return [name for name in dict.fromkeys([*own, *_TARGETS]) if name in _TARGETS and can_run.get(name, True)]


def find_departure(
    exploration: Exploration, arguments: Sequence[Any], target: str | None, exact: bool, progress: Progress
) -> FirstDeparture:
    target = targets_to_check(exploration)[0] if target is None else target
    if target not in _TARGETS:
        raise HloError(f"{target!r} is no target that runs", hint=f"Give one of {', '.join(_TARGETS)}.")
    bound, compilation = bind_runnable(exploration.compilation, exploration.bound(arguments)), exploration.compilation
    record = compilation.record
    if is_random(compilation.module):
        raise HloError("the module draws random numbers, so no two runs of it agree")
    is_own_compiler = (target == "xla") == ("xla" in _own_targets(record))
    runs_own_code = is_own_compiler and not compilation.why_no_run
    if target == "xla":
        name, device = "XLA", compilation.targets[0].at_hand if runs_own_code else CPU
        compiler = trials.compile_with_xla(device, dict(compilation.settings) if is_own_compiler else {})
        bound = bound if runs_own_code else replace(bound, arithmetic=Arithmetic.of_xla(device))
    else:
        name, device = target, Target.parse(target)
        compiler = trials.compile_with_ours(device, compilation.options)
        bound = replace(bound, arithmetic=Arithmetic.of_ours(device, compilation.options))

    def kernels() -> Sequence[Kernel]:
        """Those of the compiler that ran."""
        if runs_own_code and record.kernels:
            return record.kernels
        if target != "xla":
            return ExplorerCompilation(record.module, [device], compilation.options).record.kernels
        other = exploration.switched().compilation if exploration.other and not is_own_compiler else None
        return other.record.kernels if other and not other.why_no_run else ()

    progress(f"Running {name} and the reference…", None)
    runs = ReferenceRuns(bound)
    if runs_own_code:
        got = run_compiled(compilation, device, bound)
    elif bound.replay.callbacks and target != "xla":
        got = run_compiled(ExplorerCompilation(compilation.module, [device], compilation.options), device, bound)
    else:
        got = compiler(_as_text(runs))(bound.arguments)
    is_called_by_xla = runs_own_code and target == "xla"
    found = _search(runs, got, record, name, compiler, kernels, exact, progress)
    if (
        found.verdict == "departs"
        and is_called_by_xla
        and bound.replay.may_vary
        and not isinstance(found.departure, DepartingOp)
    ):
        found.verdict, found.agrees, found.departure = "unchecked", None, None  # no text could show it
        found.summary = f"The result of {name} was not checked: it differs, but {MAY_VARY}."
    found.notes += bound.replay.notes(is_called_by_xla)
    if is_own_compiler and not runs_own_code:
        found.notes.append(_ANEW)
        if target == "xla" and compilation.targets[0] != CPU:
            found.summary = f"The code for {record.targets[0]} was not run, but XLA's for this CPU. {found.summary}"
    keep(exploration, arguments, "departure", found)
    return found


def _as_text(runs: ReferenceRuns) -> Module:
    """The whole module, for a compiler that gets it without the Python of its callbacks."""
    bound = runs.bound
    if not (bound.replay.callbacks or bound.lockstep):
        return bound.module
    _ = runs.reference  # it shows which callbacks are reached
    module = for_any_compiler(bound)
    if callbacks_in(module):
        hint = 'Explore the function with compiler="xla".'
        raise HloError("the result needs a callback, which XLA cannot take from text", hint=hint)
    return module


def _search(
    runs: ReferenceRuns,
    got: Value,
    record: Record,
    target: str,
    compiler: trials.CompileModule,
    kernels: Callable[[], Sequence[Kernel]],
    exact: bool,
    progress: Progress,
) -> FirstDeparture:
    """`got` is the target's result for the whole module."""

    def answer(kind: Kind, summary: str, departure: Reproducer | None = None) -> FirstDeparture:
        result = worst.array if worst and departure else None
        agrees = Verdict.of(kind, summary).agrees
        return FirstDeparture(target, exact, bound.made_up, result, departure, kind, agrees, summary, [])

    bound = runs.bound
    found = trials.differences(runs, got, exact)
    worst = min(found, key=lambda each: GRAVEST_FIRST.index(each.kind), default=None)
    if (not worst or worst.kind == "noise") and (why := why_says_nothing(runs.reference, bool(bound.made_up))):
        return answer("unchecked", f"The result of {target} was not checked: {why}.")
    if not worst:
        how = "to the last bit" if exact else "within the tolerance"
        return answer("agrees", f"The result of {target} agrees with the reference {how}.")
    search = DepartureSearch(compiler, exact, worst.kind != "departs", progress)
    is_noise = worst.kind == "noise" and not exact
    departure = search.find_for(bound, worst.array.output) if is_noise else search.find(bound)
    if not departure:
        flat = flattened(bound)
        piece = cut(flat, flat.module.entry.instructions, [flat.module.entry.root])
        how = " only by rounding" if worst.kind == "noise" else ", but not once it is compiled from this text"
        summary = f"The result of {target} differs from the reference{how}. {_judged(worst, target)}"
        if bound.lockstep and target == "XLA":
            summary += " The text is for one device, so the cause may lie in XLA's collectives or its partitioner."
        return answer(worst.kind, summary, _reproducer(piece))
    op = _departing_op(departure, bound, record, kernels())
    place = ", in ".join(filter(None, [op.name, op.kernel and f"kernel {op.kernel}", op.where]))
    place += place_in_words("", "", op.device)
    if worst.kind == "unchecked":
        summary = f"The result of {target} was not checked. It first differs from the reference at {place}."
    elif worst.kind == "noise":
        summary = f"The result of {target} differs from the reference only by rounding, at {place}."
    else:
        summary = f"{target} first departs from the reference at {place}."
    return answer(worst.kind, f"{summary} {_judged(worst, target)}", op)


def _departing_op(
    departure: DepartingPiece, bound: BoundModule, record: Record, kernels: Sequence[Kernel]
) -> DepartingOp:
    ops = {op.lineage: (op, home) for op, home in record.module.homes().items()}
    op, computation = next(ops[lineage] for lineage in _path(departure.op.lineage) if lineage in ops)
    source = user_lines(record).of(departure.op.lineage).source or ""
    copies = bound.lockstep.copies if bound.lockstep else {}
    devices = (copies[each].device for each in departure.op.lineage.ancestors() if each in copies)
    return DepartingOp(
        **departure.difference.array,
        **_reproducer(departure.piece),
        name=op.name,
        computation=computation.name,
        opcode=op.opcode,
        kernel=_kernel_of(departure, kernels),
        where=departure.where,
        device=next(devices, None),
        source=source,
        code=code_at(record, source),
    )


def _reproducer(piece: BoundModule) -> Reproducer:
    return Reproducer(trials.text_of(piece.module), arrays_of(tuple(piece.arguments)))


def _judged(difference: trials.Discrepancy, target: str) -> str:
    if difference.why_unchecked:
        return f"But {difference.why_unchecked}."
    if difference.kind == "departs":
        return _NEARER[difference.array.nearer].format(target=target)
    ours, theirs = difference.got_error, difference.reference_error
    if max(ours, theirs) <= _ALIKE * min(ours, theirs):
        return f"The reference is about as far from a run in f64 ({theirs:.1e}) as {target} is ({ours:.1e})."
    distances = f"{target} lies {ours:.1e} from a run in f64, and the reference {theirs:.1e}."
    return f"{distances} The ops' precision allows both."


def _path(lineage: Lineage) -> list[Lineage]:
    """Those of an inlined op and of the calls that led to it, from the inside out."""
    path, pending = [], [lineage]
    while pending:
        last = pending.pop()
        pending += reversed(last.parents)
        if not last.parents:
            path.append(last)
    return path


def _kernel_of(departure: DepartingPiece, kernels: Sequence[Kernel]) -> str | None:
    """That of the last op of the piece that is in one: a rewrite may have left nothing of the very last."""
    ops = departure.piece.module.entry.instructions
    computed = [op for op in ops if op.opcode not in ("parameter", "constant", "tuple")]
    inner = [op for each in departure.op.called for op in each.instructions] if departure.op.opcode == "while" else []
    for op in [departure.op, *reversed(computed), *reversed(inner)]:
        own, *calls = (lineage.name for lineage in _path(op.lineage))
        if holders := [kernel for kernel in kernels if own in kernel.origins]:
            return max(holders, key=lambda kernel: len(kernel.origins.intersection(calls))).name
    return None
