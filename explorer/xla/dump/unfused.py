"""Why XLA left each edge between two kernels. Its log has the names of that moment, which are mapped forward."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from explorer.base.provenance import Lineage
from explorer.base.symbolic import estimate
from explorer.hlo.ir import Instruction
from explorer.hlo.layouts import stored_bytes
from explorer.record.record import Unfused
from explorer.xla.dump.flow import Flow
from explorer.xla.dump.fusion_log import FusionLog
from explorer.xla.dump.kernels import VIEWS
from explorer.xla.dump.reasons import UNKNOWN, meaning_of

_Edge = tuple[Instruction, Instruction | None]  # from a writer to one reader, or to all


class _Reason(NamedTuple):
    """Of those that fit an edge, the greatest holds."""

    is_first_try: bool = False
    sureness: int = 0
    order: int = 0
    text: str = ""


@dataclass(frozen=True, eq=False)
class EdgesWithoutReasons:
    """Lists the edges where XLA kept no log of its reasons. `libraries` has every kernel."""

    libraries: Mapping[Instruction, str]

    def __call__(self) -> list[Unfused]:
        return _edges(self.libraries, {}, is_logged=False)


def find_unfused(
    log: FusionLog, last: Flow, libraries: Mapping[Instruction, str], lineage_of: Callable[[str], Lineage | None]
) -> list[Unfused]:
    """`libraries` has every kernel. `lineage_of` finds a name that is gone from the last module."""
    return _edges(libraries, _reasons(log, last, list(libraries), lineage_of), is_logged=True)


def _edges(libraries: Mapping[Instruction, str], reasons: Mapping[_Edge, _Reason], is_logged: bool) -> list[Unfused]:
    unfused = []
    for kernel in libraries:
        for writer, paths in _writers(kernel).items():
            if writer not in libraries:
                continue
            edges: list[_Edge] = [(writer, kernel), *(edge for path in paths for edge in zip(path[1:], path))]
            own = max(reasons.get(edge, _Reason()) for edge in edges)
            reason = max(own, reasons.get((writer, None), own))
            meaning = meaning_of(reason.text, libraries[writer], libraries[kernel], is_for_all=reason.text != own.text)
            if not (is_logged or libraries[writer] or libraries[kernel]):
                meaning = UNKNOWN
            cost = 2 * sum(estimate(stored_bytes(value.shape)) for value in set(map(_value, paths)))
            unfused.append(Unfused(writer.lineage, kernel.lineage, reason.text, meaning, cost))
    return unfused


def _reasons(
    log: FusionLog, last: Flow, kernels: list[Instruction], lineage_of: Callable[[str], Lineage | None]
) -> dict[_Edge, _Reason]:
    holders: defaultdict[Lineage | None, list[Instruction]] = defaultdict(list)
    for kernel in kernels:
        for lineage in kernel.lineage.ancestors():
            holders[lineage].append(kernel)

    def now(name: str, *, with_copies: bool) -> Iterator[tuple[Instruction, bool]]:
        """What stands for it in the last module, and whether there is no doubt of that."""
        for later in log.later_names(name, with_copies=with_copies):
            op = last.named.get(later) or last.named.get(f"{later}.0")
            if op and not last.is_fused(op):
                yield op, True
            else:
                found = holders[op.lineage if op else lineage_of(later)]
                yield from ((kernel, len(found) == 1) for kernel in found)

    reasons: dict[_Edge, _Reason] = {}
    for order, (producer, consumer, text, is_second_try) in enumerate(log.refusals):
        readers: list[tuple[Instruction | None, bool]] = [(None, True)]
        if consumer:
            readers = list(now(consumer, with_copies=True))
        for writer, is_sure in now(producer, with_copies=False):
            for reader, is_sure_too in readers:
                reason = _Reason(not is_second_try, is_sure + is_sure_too, order, text)
                reasons[writer, reader] = max(reason, reasons.get((writer, reader), reason))
    return reasons


def _writers(kernel: Instruction) -> dict[Instruction, list[list[Instruction]]]:
    """What made its operands, with each way from the kernel back to there."""
    found = defaultdict(list)
    for operand in kernel.operands:
        path = [kernel, operand]
        while path[-1].opcode in VIEWS and path[-1].operands:
            path.append(path[-1].operands[0])
        found[path[-1]].append(path)
    return found


def _value(path: list[Instruction]) -> Instruction:
    """Of a kernel with several results, only the one that is read."""
    return next((op for op in path if op.opcode == "get-tuple-element"), path[-1])
