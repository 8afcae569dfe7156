"""A search for a departure from start to end, and what it found in words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from explorer.answers.agreement import GRAVEST_FIRST, Kind, Verdict, why_says_nothing
from explorer.answers.values.case import Case
from explorer.answers.values.cutting import cut, flattened
from explorer.answers.values.departure import Departure, Search
from explorer.answers.values.judging import Compiler, Difference, Run, differences, text_of
from explorer.answers.values.referee import Runs
from explorer.answers.values.summary import shown
from explorer.answers.values.walk import Progress
from explorer.base.provenance import Lineage
from explorer.hlo.ir import Instruction
from explorer.record.record import Kernel, Record
from explorer.record.user_lines import user_lines

_ALIKE = 8  # an order of summation alone can cost this factor
_NEARER = {
    "reference": "The module run in f64 bears out the reference.",
    "target": "The module run in f64 is nearer to {target}, so the reference loses more precision or range.",
    "neither": "The module run in f64 bears out neither.",
}


def first_departure(
    case: Case,
    record: Record,
    target: str,
    *,
    compiler: Compiler,
    whole: Run | None,
    kernels: Callable[[], Sequence[Kernel]],
    exact: bool,
    progress: Progress,
) -> dict[str, Any]:
    """`whole` runs the trace's own code, where `target` is the one that it was compiled for."""
    progress(f"Running {target} and the reference…", None)
    runs = Runs(case)
    found = differences(runs, (whole or compiler(case.module))(case.arguments), exact)
    answer = {"target": target, "exact": exact, "made_up": case.made_up, "result": None, "departure": None}
    worst = min(found, key=lambda each: GRAVEST_FIRST.index(each.kind), default=None)
    if (not worst or worst.kind == "noise") and (why := why_says_nothing(runs.reference, bool(case.made_up))):
        return answer | _verdict("unchecked", f"The result of {target} was not checked: {why}.")
    if not worst:
        how = "to the last bit" if exact else "within the tolerance"
        return answer | _verdict("agrees", f"The result of {target} agrees with the reference {how}.")
    answer["result"] = _described(worst)
    search = Search(compiler, exact, worst.is_noise, progress)
    departure = search.find_for(case, worst.result) if worst.kind == "noise" and not exact else search.find(case)
    if not departure:
        flat = flattened(case)
        piece = cut(flat, flat.module.entry.instructions, [flat.module.entry.root])
        how = " only by rounding" if worst.kind == "noise" else ", but not once it is compiled from this text"
        summary = f"The result of {target} differs from the reference{how}. {_judged(worst, target)}"
        return answer | _verdict(worst.kind, summary) | {"departure": _files(piece)}
    ops = {op.lineage: (op, each) for each in record.module.computations for op in each.instructions}
    path = [ops[lineage] for lineage in _path(departure.op.lineage) if lineage in ops]
    (op, computation), kernel = path[0], _kernel_of(departure, kernels())
    place = (
        f"{op.name}{f', in kernel {kernel}' if kernel else ''}{f', in {departure.where}' if departure.where else ''}"
    )
    if worst.kind == "unchecked":
        summary = f"The result of {target} was not checked. It first differs from the reference at {place}."
    elif worst.kind == "noise":
        summary = f"The result of {target} differs from the reference only by rounding, at {place}."
    else:
        summary = f"{target} first departs from the reference at {place}."
    described = {
        "name": op.name,
        "computation": computation.name,
        "opcode": op.opcode,
        "kernel": kernel,
        "where": departure.where,
        "source": user_lines(record).of(departure.op.lineage).source or "",
        **_described(departure.difference),
        **_files(departure.piece),
    }
    return answer | _verdict(worst.kind, f"{summary} {_judged(worst, target)}") | {"departure": described}


def _verdict(kind: Kind, summary: str) -> dict[str, Any]:
    return {"verdict": kind, "agrees": Verdict.of(kind, summary).agrees, "summary": summary}


def without_elements(found: dict[str, Any]) -> dict[str, Any]:
    """What `first_departure` gives, less the values of any array and the text of any Python."""
    hidden = ("got", "reference", "f64", "arrays", "code")
    parts = {key: part for key in ("result", "departure") if (part := found[key])}
    return found | {key: {name: x for name, x in part.items() if name not in hidden} for key, part in parts.items()}


def _files(piece: Case) -> dict[str, Any]:
    return {"text": text_of(piece.module), "arrays": list(piece.arguments)}


def _described(difference: Difference) -> dict[str, Any]:
    return {
        "output": difference.result,
        "count": difference.count,
        "size": difference.size,
        "element": difference.element,
        "nearer": difference.nearer,
        **{key: shown(getattr(difference, key)) for key in ("got", "reference", "f64")},
    }


def _judged(difference: Difference, target: str) -> str:
    if difference.why_unchecked:
        return f"But {difference.why_unchecked}."
    if not difference.is_noise:
        return _NEARER[difference.nearer].format(target=target)
    ours, theirs = difference.got_error, difference.reference_error
    if max(ours, theirs) <= _ALIKE * min(ours, theirs):
        return f"The reference is about as far from a run in f64 ({theirs:.1e}) as {target} is ({ours:.1e})."
    return (
        f"{target} lies {ours:.1e} from a run in f64, and the reference {theirs:.1e}. The ops' precision allows both."
    )


def _path(lineage: Lineage) -> list[Lineage]:
    """Those of an inlined op and of the calls that led to it, from the inside out."""
    path, pending = [], [lineage]
    while pending:
        last = pending.pop()
        pending += reversed(last.parents)
        if not last.parents:
            path.append(last)
    return path


def _kernel_of(departure: Departure, kernels: Sequence[Kernel]) -> str | None:
    """That of the last op of the piece that is in one: a rewrite may have left nothing of the very last."""
    computed: list[Instruction] = [
        op for op in departure.piece.module.entry.instructions if op.opcode not in ("parameter", "constant", "tuple")
    ]
    inner = [op for each in departure.op.called for op in each.instructions] if departure.op.opcode == "while" else []
    for op in [departure.op, *reversed(computed), *reversed(inner)]:
        own, *calls = (lineage.name for lineage in _path(op.lineage))
        holders = [kernel for kernel in kernels if own in kernel.origins]
        if holders:
            return max(holders, key=lambda kernel: len(kernel.origins.intersection(calls))).name
    return None
