"""Where NaN and Inf come from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from explorer.answers.values.arithmetic import Arithmetic, FlushingMachine
from explorer.answers.values.case import Case
from explorer.answers.values.summary import shown, statistics
from explorer.answers.values.walk import Progress, Walk, each, flat, only_moves, silent
from explorer.base.arrays import Value, describe
from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape

_TESTS: dict[str, Callable[[Array], Array]] = {"nan": np.isnan, "inf": np.isinf}
NAMES = {"nan": "NaN", "inf": "Inf"}
_MOST_OPERANDS = 8
_PRIVATE = ("value", "operands", "code")
_FLUSHING = "XLA flushes subnormal numbers to zero on this device. Without that, this op makes none."
_OUT_OF_RANGE = "An index is out of range for {}, and JAX fills in NaN for it."

Finding = dict[str, Any]


@dataclass(slots=True, eq=False)
class _Marked:
    array: Array
    origins: dict[str, Finding] = field(default_factory=dict)  # of its NaNs and of its Infs, if it has any


def first_nan(case: Case, progress: Progress = silent) -> dict[str, Any]:
    hunt = _Hunt(case, progress)
    found = _hunted(hunt)
    findings = [found["nan"], found["inf"], *(each["origin"] for each in found["result"].values())]
    if isinstance(hunt.machine, FlushingMachine) and hunt.machine.has_flushed and any(findings):
        keeping = _Hunt(replace(case, arithmetic=Arithmetic()), progress)
        _hunted(keeping)
        for finding in filter(None, findings):
            if finding["how"] == "made" and _identity(finding) not in keeping.makers:
                finding["cause"] = _FLUSHING
    return found


def counts(result: Value) -> Counter[str]:
    found = Counter[str]()
    for array in flat(result):
        found.update({kind: int(mask.sum()) for kind, mask in _masks(array)})
    return found


def _identity(finding: Finding) -> tuple[str, ...]:
    return finding["kind"], finding["computation"], finding["name"], finding["where"]


def _hunted(hunt: _Hunt) -> dict[str, Any]:
    case = hunt.case
    arguments = [hunt.given(op, value, "argument") for op, value in zip(case.module.entry.parameters, case.arguments)]
    results = flat(hunt.run(arguments))
    held = [origin for leaf in flat(tuple(arguments)) for origin in leaf.origins.values()]
    return {
        "nan": hunt.first.get("nan"),
        "inf": hunt.first.get("inf"),
        "arguments": held,
        "result": {
            kind: {
                "count": sum(int(test(leaf.array).sum()) for leaf in results if kind in leaf.origins),
                "origin": hunt.earliest(results, kind),
            }
            for kind, test in _TESTS.items()
        },
        "made_up": case.made_up,
    }


def without_elements(found: Any) -> Any:
    """What `first_nan` gives, less the values of any array and the text of any Python."""
    if isinstance(found, dict):
        return {key: without_elements(part) for key, part in found.items() if key not in _PRIVATE}
    return [without_elements(part) for part in found] if isinstance(found, list) else found


class _Hunt(Walk):
    """An op makes a NaN unless it only hands one on, and an Inf if it does so from finite operands."""

    doing = "Looking for NaN and Inf"

    def __init__(self, case: Case, progress: Progress) -> None:
        super().__init__(case, progress)
        self.first: dict[str, Finding] = {}
        self.makers: set[tuple[str, ...]] = set()  # the identities of all findings
        self._found = 0
        self._strays: dict[Instruction, dict[str, Any]] = {}  # for a gather, its first index that is out of range
        self._runs: Counter[Instruction] = Counter()

    def given(self, op: Instruction, value: Any, how: str) -> Any:
        def mark(array: Array) -> _Marked:
            return _Marked(array, {kind: self._finding(op, kind, how, array, mask) for kind, mask in _masks(array)})

        return each(mark, value)

    def earliest(self, among: Sequence[_Marked], kind: str) -> Finding | None:
        """What an op made comes before a constant, which is likelier to be meant."""
        origins = (leaf.origins[kind] for leaf in among if kind in leaf.origins)
        return min(origins, key=lambda origin: (origin["how"] == "constant", origin["order"]), default=None)

    def see(self, op: Instruction, value: Any) -> None:
        self._runs[op] += 1

    def decide(self, op: Instruction, selector: _Marked) -> Array:
        return selector.array

    def compute(self, op: Instruction, operands: Sequence[Any]) -> Any:
        value = self.machine.execute(op, each(lambda leaf: leaf.array, tuple(operands)))
        if op.opcode == "constant":
            return self.given(op, value, "constant")
        if op.opcode == "gather":
            self._note_stray(op, operands[0].array, operands[1].array)
        marked = each(_Marked, value)
        for number, result in enumerate(flat(marked)):
            for kind, mask in _masks(result.array):
                origin = self.earliest(_handing_on(op, operands, kind, mask), kind)
                if origin is None or origin["how"] == "constant" or kind not in self.first:
                    made = self._made(op, operands, number, kind, mask)
                    if made.any():
                        new = self._finding(op, kind, "made", result.array, made, flat(tuple(operands)))
                        self._blame_index(op, new)
                        self.first.setdefault(kind, new)
                        origin = new if origin is None or origin["how"] == "constant" else origin
                # An Inf can also come of a NaN, as a NaN's bits can become one.
                result.origins[kind] = origin or self._finding(op, kind, "made", result.array, mask)
        return marked

    def _note_stray(self, gather: Instruction, table: Array, indices: Array) -> None:
        self._strays.pop(gather, None)
        axis, room = gather["index_vector_dim"], np.subtract(table.shape, gather["slice_sizes"])
        last = np.asarray([self.machine.size(room[d]) for d in gather["start_index_map"]], np.int64)
        last = np.expand_dims(last, tuple(range(1, indices.ndim - axis))) if axis < indices.ndim else last[0]
        if (stray := np.asarray((indices < 0) | (indices > last))).any():
            at = [int(index) for index in np.unravel_index(np.argmax(stray), stray.shape)]
            row = {"name": gather.operands[1].name, "element": at, "value": shown(indices[tuple(at)]), "origin": None}
            self._strays[gather] = row

    def _blame_index(self, op: Instruction, finding: Finding) -> None:
        """A gather itself clamps its indices. JAX then selects NaN wherever it had to."""
        if op.opcode == "select" and (gather := next((x for x in op.operands if x in self._strays), None)):
            finding["cause"] = _OUT_OF_RANGE.format(describe(self.machine.blank(gather.operands[0].shape)))
            finding["operands"].insert(0, self._strays[gather])

    def _made(self, op: Instruction, operands: Sequence[Any], number: int, kind: str, mask: Array) -> Array:
        """Those of the masked elements that no operand's NaN, or Inf, accounts for."""

        def excuses(array: Array) -> Array:
            return np.asarray(np.isnan(array) if kind == "nan" else ~np.isfinite(array))

        def cleaned(leaf: _Marked) -> Array:
            return (
                np.where(excuses(leaf.array), np.ones((), leaf.array.dtype), leaf.array) if leaf in odd else leaf.array
            )

        odd = [leaf for leaf in flat(tuple(operands)) if "nan" in leaf.origins or kind in leaf.origins]
        if not odd:
            return mask
        if op.opcode == "select" and kind == "nan":
            return _filled_in(op, operands, mask)
        if only_moves(op) or OPS[op.opcode].category in ("outside", "library"):  # these may not run twice
            return np.zeros((), bool)
        if _is_pointwise(op):
            for leaf in odd:
                mask = mask & ~excuses(leaf.array)
            return np.asarray(mask)
        again = flat(self.machine.execute(op, each(cleaned, tuple(operands))))[number]
        return np.asarray(mask & _TESTS[kind](again))

    def _finding(
        self, op: Instruction, kind: str, how: str, array: Array, mask: Array, operands: Sequence[_Marked] = ()
    ) -> Finding:
        element = [int(index) for index in np.unravel_index(np.argmax(mask), mask.shape)]
        self._found += 1
        are_arrays = len(operands) == len(op.operands)
        finding = {
            "kind": kind,
            "how": how,
            "order": self._found,
            "name": op.name,
            "computation": self.computation.name,
            "opcode": op.opcode,
            "shape": describe(array),
            "where": self.where,
            "iteration": self._runs[op],
            "source": self.source(op),
            "cause": "",
            "element": element,
            "count": int(mask.sum()),
            "value": shown(array[tuple(element)]),
            "operands": [
                _operand(op, k, leaf, element) for k, leaf in enumerate(operands[:_MOST_OPERANDS]) if are_arrays
            ],
        }
        self.makers.add(_identity(finding))
        return finding


def _filled_in(select: Instruction, operands: Sequence[Any], mask: Array) -> Array:
    """Where a condition that the module computed picks a constant NaN. JAX reports a bad index or matrix so."""
    filled = np.zeros((), bool)
    if isinstance(select.shape, ArrayShape) and select.operands[0].opcode != "parameter":
        for side, is_picked in zip(operands[1:], (operands[0].array, ~operands[0].array)):
            if side.origins.get("nan", {}).get("how") == "constant" and np.isnan(side.array).all():
                filled = filled | (mask & is_picked)
    return filled


def _masks(array: Array) -> list[tuple[str, Array]]:
    if array.dtype.kind in "biu" or not array.dtype.itemsize or np.isfinite(array).all():
        return []
    return [(kind, mask) for kind, test in _TESTS.items() if (mask := np.asarray(test(array))).any()]


def _is_pointwise(op: Instruction) -> bool:
    return OPS[op.opcode].category == "elementwise" and op.opcode != "bitcast-convert"


def _handing_on(op: Instruction, operands: Sequence[Any], kind: str, mask: Array) -> list[_Marked]:
    """The operands from which the masked elements can have their NaN or Inf."""
    leaves = flat(tuple(operands))
    if not _is_pointwise(op) or len(leaves) != len(operands):
        return leaves
    masks = [mask] * len(leaves)
    if op.opcode == "select":
        masks[1:] = mask & leaves[0].array, mask & ~leaves[0].array
    return [x for x, read in zip(leaves, masks) if kind in x.origins and (read & _TESTS[kind](x.array)).any()]


def _operand(op: Instruction, k: int, leaf: _Marked, element: list[int]) -> dict[str, Any]:
    """What the op read of an operand for one element of its result. None in `element` stands for a whole axis."""
    index = _read(op, k, leaf.array.ndim, element)
    read = np.asarray(leaf.array[tuple(slice(None) if at is None else at for at in index)])
    with np.errstate(all="ignore"):
        origins = [leaf.origins[kind] for kind, _ in _masks(read)]
    return {
        "name": op.operands[k].name,
        "element": index,
        "value": _in_words(read),
        "origin": {key: origins[0][key] for key in ("name", "computation", "how", "source")} if origins else None,
    }


def _read(op: Instruction, k: int, rank: int, element: list[int]) -> Sequence[int | None]:
    if _is_pointwise(op) or not rank:
        return element if rank else []
    kept: dict[int, int] = {}
    if op.opcode == "reduce":
        kept = dict(zip((d for d in range(rank) if d not in op["dimensions"]), element))
    elif op.opcode == "dot":
        side = ("lhs", "rhs")[k]
        batch, contracted = op[f"{side}_batch_dims"], op[f"{side}_contracting_dims"]
        free = [d for d in range(rank) if d not in batch and d not in contracted]
        own = element[len(batch) :] if k == 0 else element[len(element) - len(free) :]
        kept = dict(zip(batch, element)) | dict(zip(free, own))
    return [kept.get(d) for d in range(rank)]


def _in_words(read: Array) -> str:
    if read.size == 1:
        return shown(read.reshape(()))
    found = statistics(read)
    finite = found["size"] - found["nans"] - found["infs"]
    parts = [f"{finite:,} from {found['min']:.6g} to {found['max']:.6g}"] if finite else []
    parts += [f"{found[key]:,} {name}" for key, name in (("nans", "NaN"), ("infs", "Inf")) if found[key]]
    return ", ".join(parts) or "no elements"
