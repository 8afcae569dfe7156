"""A run of the reference that follows each NaN and Inf from the op that makes it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from explorer.answers.values.bound_module import BoundModule
from explorer.answers.values.kept import LocatedOp
from explorer.answers.values.statistics import shown, statistics
from explorer.answers.values.walk import Walk, each, flat, only_moves
from explorer.base.arrays import Value, describe, is_whole
from explorer.base.dtypes import Array
from explorer.base.results import Result, Rows, optional
from explorer.hlo.ir import Instruction
from explorer.hlo.libraries.descriptions import why_it_failed
from explorer.hlo.libraries.solvers import routine_of, solver_of
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape
from explorer.system.progress import Progress

NonFinite = Literal["nan", "inf"]
Provenance = Literal["made", "argument", "constant"]

_TESTS: dict[NonFinite, Callable[[Array], Array]] = {"nan": np.isnan, "inf": np.isinf}
_MOST_OPERANDS = 8
_MOST_ORIGINS = 4  # that are told apart in one array. Each costs another run of the ops that read it
_FAILED = "The matrix{} {}. JAX fills in NaN for its result."
_OUT_OF_RANGE = "An index is out of range for {}, and JAX fills in NaN for it."


class OperandOrigin(LocatedOp):
    """Where an operand's own NaN or Inf comes from."""

    how: Provenance
    """Whether the instruction "made" the NaN or Inf, or is an "argument" or a "constant" that holds it."""


class OperandRead(Result):
    """What an op read of one operand for its first bad element."""

    name: str
    """The operand's name."""
    element: list[int | None]
    """The index that was read. None stands for a whole axis."""
    value: str
    """The element, or a summary of several: of the row for a `reduce` or a `dot`, and else of the whole operand."""
    origin: OperandOrigin | None
    """Where it comes from, if it is a NaN or an Inf itself."""


class NonFiniteOp(OperandOrigin):
    """An instruction at which NaNs or Infs begin."""

    kind: NonFinite
    """Which of the two, "nan" or "inf"."""
    order: int
    """Its place among all such findings of the run, from 1."""
    opcode: str
    """Its opcode."""
    shape: str
    """The shape of the array."""
    where: str
    """The call or loop that it ran in, such as "iteration 3 of while.5", or "" in the entry computation."""
    iteration: int
    """Which of the instruction's runs this is, from 0."""
    cause: str
    """Empty, unless an index is out of range, a factorisation fails or XLA flushes subnormal numbers to zero."""
    element: list[int]
    """The index of the first bad element."""
    count: int
    """How many elements are bad."""
    value: str
    """The first bad element, such as "-inf"."""
    operands: Rows[OperandRead]
    """What the op read for that element. An index that is out of range stands first."""
    code: str | None = optional()
    """The text of the line of Python, or "" if the trace lacks it. An entry of `arguments` may have no such key."""
    device: int | None = optional()
    """The device that it ran on, where several have values of their own, as in a `shard_map`."""

    @property
    def identity(self) -> tuple[str, ...]:
        return self.kind, self.computation, self.name, self.where, str(self.device)


class NonFiniteCount(Result):
    """The NaNs or the Infs of the module's result."""

    count: int
    """How many there are."""
    origin: NonFiniteOp | None
    """Where they begin. Of several origins that reach the result, the earliest is named."""


class _Share(NamedTuple):
    origin: NonFiniteOp
    mask: Array  # the elements that come from there


@dataclass(slots=True, eq=False)
class _Marked:
    array: Array
    origins: dict[NonFinite, NonFiniteOp] = field(default_factory=dict)  # of its NaNs and of its Infs, if it has any
    shares: dict[NonFinite, list[_Share]] = field(default_factory=dict)  # where there are several origins

    def origins_of(self, kind: NonFinite) -> list[NonFiniteOp]:
        return [share.origin for share in self.shares[kind]] if kind in self.shares else [self.origins[kind]]

    def only_from(self, origin: NonFiniteOp) -> Array:
        """With ones in place of the NaNs, or the Infs, of all other origins."""
        if (kind := origin.kind) not in self.origins:
            return self.array
        shares = self.shares.get(kind) or [_Share(self.origins[kind], _TESTS[kind](self.array))]
        others = np.any([share.mask for share in shares if share.origin is not origin], 0)
        return np.where(others, np.ones((), self.array.dtype), self.array)


class _Failure(NamedTuple):
    cause: str
    matrix: OperandRead
    origin: NonFiniteOp | None  # of a NaN that a matrix holds already
    is_own: Array  # for each matrix of the batch, whether it failed with no NaN in it


def counts(result: Value) -> Counter[NonFinite]:
    found = Counter[NonFinite]()
    for array in flat(result):
        found.update({kind: int(mask.sum()) for kind, mask in _masks(array)})
    return found


class NonFiniteSearch(Walk):
    """An op makes a NaN unless it only hands one on, and an Inf if it does so from finite operands."""

    doing = "Looking for NaN and Inf"

    def __init__(self, bound: BoundModule, progress: Progress) -> None:
        super().__init__(bound, progress)
        self.first: dict[NonFinite, NonFiniteOp] = {}
        self.makers: set[tuple[str, ...]] = set()  # the identities of all findings
        self._found = 0
        self._strays: dict[Instruction, OperandRead] = {}  # for a gather, its first index that is out of range
        self._failures: dict[Instruction, _Failure] = {}  # of the solvers that failed when they last ran
        self._runs = Counter[tuple[Instruction, int]]()  # of each op as it is written, on each device
        self.in_arguments = Rows[NonFiniteOp]()

    def search(self) -> dict[NonFinite, NonFiniteCount]:
        """Runs the module. Gives what its result holds."""
        parameters = zip(self.bound.module.entry.parameters, self.bound.arguments)
        arguments = [self._marked_at_source(op, value, "argument") for op, value in parameters]
        self.in_arguments += [origin for leaf in flat(tuple(arguments)) for origin in leaf.origins.values()]
        results = flat(self.run(arguments))
        total = counts(tuple(leaf.array for leaf in results if leaf.origins))
        return {kind: NonFiniteCount(total[kind], self._earliest(results, kind)) for kind in _TESTS}

    def _marked_at_source(self, op: Instruction, value: Any, how: Provenance) -> Any:
        def mark(array: Array) -> _Marked:
            return _Marked(array, {kind: self._finding(op, kind, how, array, mask) for kind, mask in _masks(array)})

        return each(mark, value)

    def _earliest(self, among: Sequence[_Marked], kind: NonFinite) -> NonFiniteOp | None:
        return min((leaf.origins[kind] for leaf in among if kind in leaf.origins), key=_precedence, default=None)

    def see(self, op: Instruction, value: Any) -> None:
        if (copy := self.written(op)).is_result:
            for device in copy.devices or self.devices:
                self._runs[copy.op, device] += 1

    def decide(self, op: Instruction, selector: _Marked) -> Array:
        return selector.array

    def compute(self, op: Instruction, operands: Sequence[Any]) -> Any:
        value = self.machine.execute(op, each(lambda leaf: leaf.array, tuple(operands)))
        if op.opcode == "constant":
            return self._marked_at_source(op, value, "constant")
        if op.opcode == "gather":
            self._note_stray(op, operands[0].array, operands[1].array)
        if routine_of(op) and op["custom_call_target"] not in self.machine.host_io.custom_calls:
            self._note_failure(op, operands, flat(value))
        marked = each(_Marked, value)
        for number, result in enumerate(flat(marked)):
            for kind, mask in _masks(result.array):
                shares = [
                    share for share in self._shares(op, operands, number, kind, result.array, mask) if share.mask.any()
                ]
                shares.sort(key=lambda share: _precedence(share.origin))
                result.origins[kind] = shares[0].origin
                if shares[1:]:
                    result.shares[kind] = shares
        return marked

    def _shares(
        self, op: Instruction, operands: Sequence[Any], number: int, kind: NonFinite, array: Array, mask: Array
    ) -> Iterator[_Share]:
        """Where each masked element of one of the op's results comes from."""
        failure = self._failure_behind(op) if kind == "nan" else None
        if failure and failure.origin:
            is_own = failure.is_own.reshape(failure.is_own.shape + (1,) * (mask.ndim - failure.is_own.ndim))
            yield _Share(failure.origin, mask & ~is_own)
            mask = mask & is_own
        if (made := mask & self._made(op, operands, number, kind, mask)).any():
            new = self._finding(op, kind, "made", array, made, flat(tuple(operands)))
            self._blame_index(op, new)
            if failure:
                new.cause, new.operands = failure.cause, Rows([failure.matrix])
            self.first.setdefault(kind, new)
            yield _Share(new, made)
            mask = mask & ~made
        givers = (leaf for leaf in _handing_on(op, operands, kind, mask) if kind in leaf.origins)
        origins = sorted({id(x): x for leaf in givers for x in leaf.origins_of(kind)}.values(), key=_precedence)
        told_apart = origins[:_MOST_ORIGINS] if origins[1:] and _may_run_twice(op) else []
        for origin in told_apart:
            if mask.any():
                again = self.machine.execute(op, each(partial(_Marked.only_from, origin=origin), tuple(operands)))
                yield (share := _Share(origin, mask & _TESTS[kind](flat(again)[number])))
                mask = mask & ~share.mask
        # The rest needs several origins at once. An Inf can also come of a NaN, as a NaN's bits can become one.
        if mask.any():
            yield _Share(origins[0] if origins else self._finding(op, kind, "made", array, mask), mask)

    def _note_failure(self, call: Instruction, operands: Sequence[_Marked], results: Sequence[Array]) -> None:
        self._failures.pop(call, None)
        solver = solver_of(call)
        if "info" in solver.results and (info := results[solver.results.index("info")]).any():
            k = solver.operands.index("a" if "a" in solver.operands else "d")
            given = [np.isnan(x.array).reshape(*info.shape, -1).any(-1) for x in operands if "nan" in x.origins]
            is_own = np.asarray((info != 0) & ~np.any(given, 0))
            at = _first_element(is_own if is_own.any() else info != 0)
            cause = _FAILED.format(f" at {at}" * bool(at), why_it_failed(call, int(info[tuple(at)])))
            matrix = _operand(call, k, self.name(call.operands[k]), operands[k], [])
            self._failures[call] = _Failure(cause, matrix, self._earliest(operands, "nan"), is_own)

    def _failure_behind(self, op: Instruction) -> _Failure | None:
        """A solver itself only sets `info`. JAX then selects NaN wherever that is not 0."""
        if op.opcode != "select" or not self._failures:
            return None
        source = op.operands[0]
        while source.opcode in ("broadcast", "reshape", "compare", "get-tuple-element"):
            source = source.operands[0]
        return self._failures.get(source)

    def _note_stray(self, gather: Instruction, table: Array, indices: Array) -> None:
        self._strays.pop(gather, None)
        axis, room = gather["index_vector_dim"], np.subtract(table.shape, gather["slice_sizes"])
        last = np.asarray([self.machine.size(room[d]) for d in gather["start_index_map"]], np.int64)
        last = np.expand_dims(last, tuple(range(1, indices.ndim - axis))) if axis < indices.ndim else last[0]
        if (stray := np.asarray((indices < 0) | (indices > last))).any():
            at = _first_element(stray)
            self._strays[gather] = OperandRead(self.name(gather.operands[1]), [*at], shown(indices[tuple(at)]), None)

    def _blame_index(self, op: Instruction, finding: NonFiniteOp) -> None:
        """A gather itself clamps its indices. JAX then selects NaN wherever it had to."""
        if op.opcode == "select" and (gather := next((x for x in op.operands if x in self._strays), None)):
            finding.cause = _OUT_OF_RANGE.format(describe(self.machine.blank(gather.operands[0].shape)))
            finding.operands.insert(0, self._strays[gather])

    def _made(self, op: Instruction, operands: Sequence[Any], number: int, kind: NonFinite, mask: Array) -> Array:
        """Those of the masked elements that no operand's NaN, or Inf, accounts for."""

        def excuses(array: Array) -> Array:
            return np.asarray(np.isnan(array) if kind == "nan" else ~np.isfinite(array))

        def cleaned(leaf: _Marked) -> Array:
            array = leaf.array
            return np.where(excuses(array), np.ones((), array.dtype), array) if leaf in odd else array

        odd = [leaf for leaf in flat(tuple(operands)) if "nan" in leaf.origins or kind in leaf.origins]
        if not odd:
            return mask
        if op.opcode == "select" and kind == "nan":
            return _filled_in(op, operands, mask)
        if only_moves(op) or not _may_run_twice(op):
            return np.zeros((), bool)
        if _is_pointwise(op):
            for leaf in odd:
                mask = mask & ~excuses(leaf.array)
            return np.asarray(mask)
        again = flat(self.machine.execute(op, each(cleaned, tuple(operands))))[number]
        return np.asarray(mask & _TESTS[kind](again))

    def _finding(
        self,
        op: Instruction,
        kind: NonFinite,
        how: Provenance,
        array: Array,
        mask: Array,
        operands: Sequence[_Marked] = (),
    ) -> NonFiniteOp:
        element = _first_element(mask)
        self._found += 1
        read = operands[:_MOST_OPERANDS] if len(operands) == len(op.operands) else ()  # unless some are tuples
        copy = self.written(op)
        finding = NonFiniteOp(
            kind=kind,
            how=how,
            order=self._found,
            name=copy.op.name,
            computation=copy.home.name,
            opcode=copy.op.opcode,
            device=copy.device,
            shape=describe(array),
            where=self.where,
            iteration=self._runs[copy.op, copy.device or 0],
            source=self.source(op),
            cause="",
            element=element,
            count=int(mask.sum()),
            value=shown(array[tuple(element)]),
            operands=Rows(_operand(op, k, self.name(op.operands[k]), leaf, element) for k, leaf in enumerate(read)),
        )
        self.makers.add(finding.identity)
        return finding


def _first_element(mask: Array) -> list[int]:
    return [int(index) for index in np.unravel_index(np.argmax(mask), mask.shape)]


def _precedence(origin: NonFiniteOp) -> tuple[bool, int]:
    """What an op made comes before a constant, which is likelier to be meant."""
    return origin.how == "constant", origin.order


def _may_run_twice(op: Instruction) -> bool:
    return OPS[op.opcode].category not in ("outside", "library")


def _filled_in(select: Instruction, operands: Sequence[Any], mask: Array) -> Array:
    """Where a condition that the module computed picks a constant NaN. JAX reports a bad index or matrix so."""
    filled = np.zeros((), bool)
    if isinstance(select.shape, ArrayShape) and select.operands[0].opcode != "parameter":
        for side, is_picked in zip(operands[1:], (operands[0].array, ~operands[0].array)):
            if "nan" in side.origins and side.origins["nan"].how == "constant" and np.isnan(side.array).all():
                filled = filled | (mask & is_picked)
    return filled


def _masks(array: Array) -> list[tuple[NonFinite, Array]]:
    if is_whole(array) or not array.dtype.itemsize or np.isfinite(array).all():
        return []
    return [(kind, mask) for kind, test in _TESTS.items() if (mask := np.asarray(test(array))).any()]


def _is_pointwise(op: Instruction) -> bool:
    return OPS[op.opcode].category == "elementwise" and op.opcode != "bitcast-convert"


def _handing_on(op: Instruction, operands: Sequence[Any], kind: NonFinite, mask: Array) -> list[_Marked]:
    """The operands from which the masked elements can have their NaN or Inf."""
    leaves = flat(tuple(operands))
    if not _is_pointwise(op) or len(leaves) != len(operands):
        return leaves
    masks = [mask] * len(leaves)
    if op.opcode == "select":
        masks[1:] = mask & leaves[0].array, mask & ~leaves[0].array
    return [x for x, read in zip(leaves, masks) if kind in x.origins and (read & _TESTS[kind](x.array)).any()]


def _operand(op: Instruction, k: int, name: str, leaf: _Marked, element: list[int]) -> OperandRead:
    """What the op read of an operand for one element of its result. None in `element` stands for a whole axis."""
    index = _read(op, k, leaf.array.ndim, element)
    read = np.asarray(leaf.array[tuple(slice(None) if at is None else at for at in index)])
    with np.errstate(all="ignore"):
        first = next((leaf.origins[kind] for kind, _ in _masks(read)), None)
    origin = OperandOrigin(first.name, first.computation, first.source, first.how) if first else None
    return OperandRead(name, list(index), _in_words(read), origin)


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
    finite = found.size - found.nans - found.infs
    parts = [f"{finite:,} from {found.min:.6g} to {found.max:.6g}"] if finite else []
    parts += [f"{count:,} {name}" for count, name in ((found.nans, "NaN"), (found.infs, "Inf")) if count]
    return ", ".join(parts) or "no elements"
