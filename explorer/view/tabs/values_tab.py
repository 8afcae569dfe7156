"""The questions of the Values tab. extension/src/tabs/values-types.ts has the types of their answers."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from explorer.answers.timing import what_is_made_up
from explorer.answers.values.case import instructions
from explorer.answers.values.examination import Examination
from explorer.answers.values.summary import heat_map, statistics
from explorer.answers.values.walk import flat
from explorer.base import units
from explorer.base.arrays import describe
from explorer.base.dtypes import TOKEN
from explorer.base.errors import HloError
from explorer.hlo.costs import Costs
from explorer.hlo.ir import Module
from explorer.hlo.shapes import leaves
from explorer.runtime.array_files import npz_of
from explorer.view.questions import Question, Request

# Within these, the reference takes well under a second, so a value is shown unasked.
_FEW_INSTRUCTIONS, _FEW_ELEMENTS, _FEW_FLOPS = 1000, 10**7, 10**9
_MOST_STORED_VALUES = 60
_LARGEST_DOWNLOAD = 32 << 20


def _examination(request: Request) -> Examination:
    return Examination(request.exploration, (), request.view.progress)


def _is_quick(module: Module) -> bool:
    ops = instructions(module)
    if module.problems or len(ops) > _FEW_INSTRUCTIONS or any(op.opcode == "while" for op in ops):
        return False
    size, work = (
        sum(leaf.size for op in ops for leaf in leaves(op.shape)),
        Costs(module).of_computation(module.entry).flops,
    )
    return isinstance(size, int) and isinstance(work, int) and size <= _FEW_ELEMENTS and work <= _FEW_FLOPS


def _linked(request: Request, examination: Examination, found: Any) -> Any:
    """Whatever names an instruction gets its lineage's number."""
    if isinstance(found, list):
        return [_linked(request, examination, part) for part in found]
    if not isinstance(found, dict):
        return found
    linked = {key: _linked(request, examination, part) for key, part in found.items() if key not in ("arrays", "code")}
    if lineage := examination.lineages.get((found.get("computation", ""), found.get("name", ""))):
        linked["lineage"] = request.number(lineage)
    return linked


def _findings(request: Request) -> dict[str, Any]:
    """All that has been found so far, with no array's elements."""
    examination = _examination(request)
    return {
        **_linked(request, examination, examination.measurements),
        "isQuick": _is_quick(request.record.module),
        "madeUp": what_is_made_up(request.exploration.compilation, request.exploration.arguments),
    }


def _findings_in_full(request: Request) -> dict[str, Any]:
    examination = _examination(request)
    return {
        name: _linked(request, examination, held)
        for name in ("nan", "departure")
        if (held := examination.held.get(name))
    }


def _examine(request: Request, what: str, target: str | None = None, exact: bool = False) -> None:
    examination = _examination(request)
    if what == "departure":
        examination.first_departure(target, exact)
    else:
        {"nan": examination.first_nan, "errors": examination.errors}[what]()


def _departure_arrays(request: Request) -> str:
    if not (found := _examination(request).held.get("departure")) or not found["departure"]:
        raise HloError("the arrays were not kept", hint="Search again.")
    if (size := sum(array.nbytes for array in found["departure"]["arrays"])) > _LARGEST_DOWNLOAD:
        hint = 'trace.first_departure(save="departure") writes them.'
        raise HloError(f"the arrays take {units.size(size)}, too much for a download", hint=hint)
    return base64.b64encode(npz_of(found["departure"]["arrays"])).decode()


def _value(
    request: Request,
    op: int,
    stage: str | None = None,
    iteration: int = 0,
    part: int = 0,
    axes: Sequence[int] | None = None,
    at: Sequence[int] | None = None,
    zoomed: bool = False,
) -> dict[str, Any]:
    examination = _examination(request)
    found = examination.bearing(request.lineage(op), stage)
    # The last value stays, so that another slice of it takes no run.
    if examination.held.get("value", [None])[0] != (found, iteration):
        examination.held.pop("value", None)
        examination.held["value"] = (found, iteration), *examination.value(*found, iteration)
    _, probed, _ = examination.held["value"]
    arrays = [array for array in flat(probed.value) if array.dtype != TOKEN.numpy]
    if not arrays:
        raise HloError(f"{found[2].name} holds no array")
    array = arrays[part]
    return {
        "name": found[2].name,
        "stage": found[0].name,
        "source": probed.source,
        "where": probed.where,
        "iteration": probed.iteration,
        "iterations": probed.iterations,
        "parts": [describe(each) for each in arrays],
        "isComplex": array.dtype.kind == "c",
        "statistics": statistics(array),
        "map": heat_map(array, axes, at, zoomed) if array.size else None,
    }


def _stored_values(request: Request) -> Iterator[dict[str, Any]]:
    """Each is a run of its own, so only a small module has any: its last ops first."""
    module = request.record.module
    if _is_quick(module):
        for op in itertools.islice(reversed(module.entry.instructions), _MOST_STORED_VALUES):
            yield {"op": request.number(op.lineage)}


def _stored_arrays(request: Request) -> list[dict[str, Any]]:
    return [{}] if (_examination(request).held.get("departure") or {}).get("departure") else []


QUESTIONS = {
    "findings": Question(_findings, lambda _: [{}]),
    "findings_in_full": Question(_findings_in_full, lambda _: [{}], holds_values=True),
    "departure_arrays": Question(_departure_arrays, _stored_arrays, holds_values=True),
    "value": Question(_value, _stored_values, holds_values=True),
    "examine": Question(_examine),
    "departure_targets": Question(lambda request: _examination(request).targets),
}
