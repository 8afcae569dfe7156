"""Which dimensions of a program's arrays are one and the same, such as the batch, and what it costs to split each.

An op that treats the entries along a dimension alike joins it to a dimension of its result. Devices can split a joined
dimension with no communication, except where an op sums over it or needs it whole.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from explorer.answers.findings.claim import CannotCheck
from explorer.answers.findings.context import RuleContext
from explorer.hlo.costs.arithmetic import is_elementwise
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.metadata import op_name
from explorer.hlo.name_stack import position
from explorer.hlo.queries import branches, is_annotation
from explorer.hlo.shapes import ArrayShape, TupleShape, leaves

_MOST_OPS = 200_000  # with each call written out
_BATCH = re.compile(r'num_batch_dims="([0-9]{1,3})"')
_INDEXING = {
    "gather": ("offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims"),
    "scatter": ("update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims"),
}
_LAST_WHOLE = {"topk": 1, "cholesky": 2, "triangular-solve": 2}


class Labelled(NamedTuple):
    """An array, with a number for each dimension. `Dimensions.same` says which numbers stand for one."""

    shape: ArrayShape
    labels: tuple[int, ...]


@dataclass(eq=False)
class Visit:
    """An op, as one chain of calls reaches it."""

    op: Instruction
    callers: tuple[Instruction, ...]
    runs: int
    operands: list[Labelled]
    results: list[Labelled]
    whole: list[tuple[Labelled, int]] = field(default_factory=list)  # the dimensions that it works along
    summed: list[int] = field(default_factory=list)  # the labels that it reduces

    @property
    def arrays(self) -> list[Labelled]:
        return [*self.operands, *self.results]

    @property
    def is_backward(self) -> bool:
        return any(position(op_name(op)).phase == "backward" for op in (self.op, *self.callers))


class Dimensions:
    def __init__(self, context: RuleContext) -> None:
        self._context = context
        self._joined: list[int] = []
        self._sizes: list[int] = []
        self.visits: defaultdict[Instruction, list[Visit]] = defaultdict(list)
        self._starts: dict[Instruction, list[int]] = {}  # of a tuple's elements, among its arrays
        self._budget = _MOST_OPS
        entry = context.input.module.entry
        self.arguments = {op: self._fresh(op) for op in entry.parameters}
        self._run(entry, list(self.arguments.values()), (), 1)
        self.uses: defaultdict[int, list[Visit]] = defaultdict(list)
        """By dimension, as `same` numbers them."""
        for visit in (visit for visits in self.visits.values() for visit in visits):
            for dimension in self.of(visit):
                self.uses[dimension].append(visit)

    def same(self, label: int) -> int:
        while (up := self._joined[label]) != label:
            self._joined[label], label = self._joined[up], up
        return label

    def along(self, array: Labelled) -> list[int]:
        return [self.same(label) for label in array.labels]

    def of(self, visit: Visit) -> list[int]:
        return list(dict.fromkeys(d for array in visit.arrays for d in self.along(array)))

    def divides(self, dimension: int, parts: int) -> bool:
        """In every array that has it."""
        return self._sizes[dimension] % parts == 0

    def _fresh(self, op: Instruction) -> list[Labelled]:
        arrays = []
        for shape in leaves(op.shape):
            labels = range(len(self._joined), len(self._joined) + shape.rank)
            self._joined += labels
            self._sizes += map(self._context.number, shape.dims)
            arrays.append(Labelled(shape, tuple(labels)))
        return arrays

    def _join(self, first: Labelled, second: Labelled, pairs: Iterable[tuple[int, int]] | None = None) -> None:
        for one, other in ((k, k) for k in range(first.shape.rank)) if pairs is None else pairs:
            kept, gone = sorted((self.same(first.labels[one]), self.same(second.labels[other])))
            self._joined[gone], self._sizes[kept] = kept, math.gcd(self._sizes[kept], self._sizes[gone])

    def _run(
        self, computation: Computation, given: Sequence[list[Labelled]], callers: tuple[Instruction, ...], runs: int
    ) -> list[Labelled]:
        self._budget -= len(computation.instructions)
        if self._budget < 0:
            raise CannotCheck(f"the program has over {_MOST_OPS:,} ops")
        known = dict(zip(computation.parameters, given))
        for op in computation.instructions:
            if op not in known:
                operands = [self._fresh(x) if _is_made_anywhere(x) else known[x] for x in op.operands]
                known[op] = self._result(op, operands, callers, runs)
        return known[computation.root]

    def _result(
        self, op: Instruction, given: list[list[Labelled]], callers: tuple[Instruction, ...], runs: int
    ) -> list[Labelled]:
        if op.opcode == "get-tuple-element":
            if (whole := op.operands[0]) not in self._starts and isinstance(whole.shape, TupleShape):
                self._starts[whole] = list(accumulate((len(leaves(x)) for x in whole.shape.elements), initial=0))
            return given[0][slice(*self._starts[whole][op["index"] : op["index"] + 2])]
        operands = [array for value in given for array in value]
        match op.opcode:
            case "tuple" | "opt-barrier":
                return operands
            case "call" | "fusion":
                return self._run(op.called[0], given, (*callers, op), runs)
            case "while" | "conditional":
                is_loop, results = op.opcode == "while", self._fresh(op)
                ways = [(op["body"], operands)] if is_loop else zip(branches(op), given[1:])
                steps = runs * (self._context.input.costs.trips(op) or 1) if is_loop else runs
                ends = [self._run(body, [value], (*callers, op), steps) for body, value in ways]
                for end in (*ends, *[operands] * is_loop):
                    for result, array in zip(results, end):
                        self._join(result, array)
                return results
        visit = Visit(op, callers, runs, operands, self._fresh(op))
        if operands and visit.results:
            self._relate(visit)
            self.visits[op].append(visit)
        return operands if op.opcode == "convert" else visit.results

    def _relate(self, visit: Visit) -> None:
        op, x, result = visit.op, visit.operands[0], visit.results[0]
        match op.opcode:
            case "broadcast":
                self._join(x, result, enumerate(op["dimensions"]))
            case "transpose":
                self._join(result, x, enumerate(op["dimensions"]))
            case "reshape":
                pairs = list(_leading_pairs(*([self._context.number(n) for n in a.shape.dims] for a in (x, result))))
                self._join(x, result, pairs)
                for side, array in enumerate((x, result)):
                    visit.whole += [(array, d) for d in _others(array, [pair[side] for pair in pairs])]
            case "reduce":
                for array, reduced in zip(visit.operands, visit.results):
                    self._join(x, array)
                    self._join(reduced, x, enumerate(_others(x, op["dimensions"])))
                visit.summed += [x.labels[d] for d in op["dimensions"]]
            case "dot":
                self._dot(visit)
            case "convolution":
                self._convolution(visit)
            case "gather" | "scatter":
                self._indexing(visit)
            case _:
                self._side_by_side(visit)

    def _side_by_side(self, visit: Visit) -> None:
        op, x = visit.op, visit.results[0] if is_elementwise(visit.op) else visit.operands[0]
        worked_along, dims = _worked_along(op, x.shape), x.shape.dims
        for array in visit.arrays:
            alike = [d for d in _others(x, worked_along) if array.shape.dims[d : d + 1] == dims[d : d + 1]]
            # XLA hands a sharding on along the others too, and pays for it.
            is_handed_on = array.shape.rank == len(dims) and op.opcode != "custom-call"
            cut = [d for d in worked_along if is_handed_on and array.shape.dims[d] != 1]
            self._join(x, array, [(d, d) for d in alike + cut])
            visit.whole += [(array, d) for d in _others(array, alike)]

    def _dot(self, visit: Visit) -> None:
        op, (left, right), result = visit.op, visit.operands[:2], visit.results[0]
        batch, summed = ((op[f"lhs_{part}_dims"], op[f"rhs_{part}_dims"]) for part in ("batch", "contracting"))
        self._join(left, right, [*zip(*batch), *zip(*summed)])
        first = [*batch[0], *_others(left, [*batch[0], *summed[0]])]
        self._join(result, left, enumerate(first))
        self._join(result, right, enumerate(_others(right, [*batch[1], *summed[1]]), len(first)))
        visit.summed += [left.labels[d] for d in summed[0]]

    def _convolution(self, visit: Visit) -> None:
        (x, kernel), result, parts = visit.operands[:2], visit.results[0], visit.op["dim_labels"]
        spatial = zip(parts.input_spatial, parts.output_spatial)
        self._join(x, result, [(parts.input_batch, parts.output_batch), *spatial])
        self._join(x, kernel, [(parts.input_feature, parts.kernel_input)])
        self._join(kernel, result, [(parts.kernel_output, parts.output_feature)])
        visit.summed.append(x.labels[parts.input_feature])
        visit.whole += [*((x, d) for d in parts.input_spatial), *((kernel, d) for d in parts.kernel_spatial)]

    def _indexing(self, visit: Visit) -> None:
        """A scatter is a gather the other way round."""
        op, table, is_gather = visit.op, visit.operands[0], visit.op.opcode == "gather"
        indices = visit.operands[len(visit.results)]
        rows = visit.results[0] if is_gather else visit.operands[len(visit.results) + 1]
        if not is_gather:
            self._join(table, visit.results[0])
        window, collapsed, batch, of_indices = (op[name] for name in _INDEXING[op.opcode])
        pairs = zip(_others(table, [*collapsed, *batch]), window)
        taken_whole = [(d, k) for d, k in pairs if table.shape.dims[d] == rows.shape.dims[k]]
        self._join(table, rows, taken_whole)
        self._join(table, indices, zip(batch, of_indices))
        self._join(indices, rows, zip(_others(indices, [op["index_vector_dim"]]), _others(rows, window)))
        visit.whole += [(table, d) for d in _others(table, [*batch, *(d for d, _ in taken_whole)])]
        if not is_gather:
            visit.summed += [indices.labels[d] for d in _others(indices, [*of_indices, op["index_vector_dim"]])]


def _is_made_anywhere(op: Instruction) -> bool:
    """Such as a learning rate that is broadcast once for all weights of one shape. It does not tie its readers."""
    return op.opcode in ("constant", "iota") or (op.opcode == "broadcast" and not op.operands[0].dims)


def _others(array: Labelled, dims: Sequence[int]) -> list[int]:
    return [d for d in range(array.shape.rank) if d not in dims]


def _leading_pairs(before: Sequence[int], after: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The dimensions that start at the same place in a reshape's operand and in its result."""
    starts = {math.prod(after[:d]): d for d, size in enumerate(after) if size > 1}
    for d, size in enumerate(before):
        if size > 1 and (start := math.prod(before[:d])) in starts:
            yield d, starts[start]


def _worked_along(op: Instruction, x: ArrayShape) -> Sequence[int]:
    """For an op whose arrays all have their dimensions in one order. Of an unknown op, it is all."""
    every = range(x.rank)
    match op.opcode:
        case "sort" | "concatenate" | "reverse" | "scan":
            return list(op["dimensions"])
        case "slice" | "dynamic-slice" | "pad":
            return [d for d in every if op.dims[d] != x.dims[d] or (op.opcode == "pad" and any(op["padding"][d]))]
        case "dynamic-update-slice":
            return [d for d in every if op.operands[1].dims[d] != x.dims[d]]
        case "reduce-window" | "select-and-scatter":
            return [d for d, window in enumerate(op["window"]) if (window.size, window.stride) != (1, 1)]
        case "fft":
            return every[-len(op["fft_length"]) :]
        case "topk" | "cholesky" | "triangular-solve":
            return every[-_LAST_WHOLE[op.opcode] :]
        case "custom-call" if batch := _BATCH.search(str(op.attributes.get("frontend_attributes", ""))):
            return every[int(batch[1]) :]
    is_alike = is_elementwise(op) or is_annotation(op) or op.opcode in ("copy", "map", "bitcast-convert")
    return () if is_alike else every
