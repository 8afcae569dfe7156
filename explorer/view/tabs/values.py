"""The questions of the Values tab."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict, cast

from explorer.answers.exploration import Exploration
from explorer.answers.running.arguments import what_is_made_up
from explorer.answers.values.departure.first_departure import FirstDeparture, find_departure, targets_to_check
from explorer.answers.values.errors import Errors, find_errors
from explorer.answers.values.first_nan import FirstNan, find_first_nan
from explorer.answers.values.kept import Topic, kept_of
from explorer.answers.values.statistics import HeatMap, Statistics, heat_map, statistics
from explorer.answers.values.value import OpInStage, OpRun, OpValue, arrays_in, value_of, with_lineage
from explorer.base import units
from explorer.base.arrays import describe
from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.hlo.costs import Costs
from explorer.hlo.ir import Module
from explorer.hlo.python_callbacks import gives_nothing, is_callback
from explorer.hlo.shapes import leaves
from explorer.runtime.array_files import npz_of
from explorer.view.questions import Question, Request

# Within these, the reference takes well under a second, so a value is shown unasked.
_FEW_INSTRUCTIONS, _FEW_ELEMENTS, _FEW_FLOPS = 1000, 10**7, 10**9
_MOST_STORED_VALUES = 60
_LARGEST_DOWNLOAD = 32 << 20


class ValuesFound(TypedDict, total=False):
    """Each part that names an instruction also has its `lineage`. Elements of arrays are missing unless they are
    asked for in full, and a trace of an earlier release lacks later fields."""

    nan: FirstNan
    errors: Errors
    departure: FirstDeparture


class ValuesFoundSoFar(ValuesFound):
    isQuick: bool
    madeUp: str


class ValueSlice(OpRun):
    parts: list[str]  # the shape of each of its arrays
    isComplex: bool
    statistics: Statistics
    map: HeatMap | None


def _is_quick(module: Module) -> bool:
    ops = module.instructions
    if module.problems or len(ops) > _FEW_INSTRUCTIONS or any(op.opcode == "while" for op in ops):
        return False
    if any(is_callback(op) and not gives_nothing(op) for op in ops):  # the user's Python runs only when they ask
        return False
    size = sum(leaf.size for op in ops for leaf in leaves(op.shape))
    work = Costs(module).of_computation(module.entry).flops
    return isinstance(size, int) and isinstance(work, int) and size <= _FEW_ELEMENTS and work <= _FEW_FLOPS


def _linked(request: Request, findings: Mapping[str, Any]) -> ValuesFound:
    lineages = {(home.name, op.name): op.lineage for op, home in request.record.module.homes().items()}

    def link(found: Any) -> Any:
        if isinstance(found, list):
            return list(map(link, found))
        if not isinstance(found, dict):
            return found
        linked = {key: link(part) for key, part in found.items() if key not in ("arrays", "code")}
        if lineage := lineages.get((found.get("computation", ""), found.get("name", ""))):
            linked["lineage"] = request.number(lineage)
        return linked

    return cast(ValuesFound, link(findings))


def _findings(request: Request) -> ValuesFoundSoFar:
    exploration = request.exploration
    return {
        **_linked(request, kept_of(exploration)),
        "isQuick": _is_quick(request.record.module),
        "madeUp": what_is_made_up(exploration.compilation, exploration.arguments),
    }


def _findings_in_full(request: Request) -> ValuesFound:
    in_full = kept_of(request.exploration).in_full
    return _linked(request, {topic: found for topic, found in in_full.items() if topic != "errors"})


def _examine(request: Request, what: Topic, target: str | None = None, exact: bool = False) -> None:
    if what == "departure":
        find_departure(request.exploration, (), target, exact, request.view.progress)
    else:
        {"nan": find_first_nan, "errors": find_errors}[what](request.exploration, (), request.view.progress)


def _departure_targets(request: Request) -> list[str]:
    return targets_to_check(request.exploration)


def _last_value(_: Exploration) -> dict[tuple[OpInStage, int, int], OpValue]:
    """It stays, so that another slice of it takes no run."""
    return {}


def _kept_arrays(request: Request) -> list[Array] | None:
    found = kept_of(request.exploration).in_full.get("departure")
    return found.departure.arrays if isinstance(found, FirstDeparture) and found.departure else None


def _departure_arrays(request: Request) -> str:
    if (arrays := _kept_arrays(request)) is None:
        raise HloError("the arrays were not kept", hint="Search again.")
    if (size := sum(array.nbytes for array in arrays)) > _LARGEST_DOWNLOAD:
        hint = 'trace.first_departure(save="departure") writes them.'
        raise HloError(f"the arrays take {units.size(size)}, too much for a download", hint=hint)
    return base64.b64encode(npz_of(arrays)).decode()


def _value(
    request: Request,
    op: int,
    stage: str | None = None,
    iteration: int = 0,
    device: int = 0,
    part: int = 0,
    axes: Sequence[int] | None = None,
    at: Sequence[int] | None = None,
    zoomed: bool = False,
) -> ValueSlice:
    wanted = with_lineage(request.record, request.lineage(op), stage), iteration, device
    last = request.exploration.derived(_last_value)
    if wanted not in last:
        last.clear()
        last[wanted] = value_of(request.exploration, wanted[0], (), iteration, device, request.view.progress)
    found = last[wanted]
    if not (arrays := arrays_in(found.array)):
        raise HloError(f"{found.name} holds no array")
    array = arrays[part]
    run = found.name, found.stage, found.source, found.where, found.iteration, found.iterations
    plane = heat_map(array, axes, at, zoomed) if array.size else None
    shapes = list(map(describe, arrays))
    return ValueSlice(*run, found.device, found.devices, shapes, array.dtype.kind == "c", statistics(array), plane)


def _stored_values(request: Request) -> Iterator[dict[str, int]]:
    """Each is a run of its own, so only a small module has any: its last ops first."""
    module = request.record.module
    if _is_quick(module):
        for op in itertools.islice(reversed(module.entry.instructions), _MOST_STORED_VALUES):
            yield {"op": request.number(op.lineage)}


def _stored_arrays(request: Request) -> list[dict[str, int]]:
    return [] if _kept_arrays(request) is None else [{}]


QUESTIONS = {
    "findings": Question(_findings, lambda _: [{}]),
    "findings_in_full": Question(_findings_in_full, lambda _: [{}], holds_values=True),
    "departure_arrays": Question(_departure_arrays, _stored_arrays, holds_values=True),
    "value": Question(_value, _stored_values, holds_values=True),
    "examine": Question(_examine),
    "departure_targets": Question(_departure_targets),
}
