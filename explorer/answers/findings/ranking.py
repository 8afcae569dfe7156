"""From claims to findings: equal ones are merged, each waste is counted once, and what is small is dropped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.results import Finding, Saving
from explorer.answers.findings.time_model import TimedPiece
from explorer.base.provenance import Lineage
from explorer.record.memory import LiveBuffer, in_use

LEAST_SHARE = 0.05
LEAST_BYTES = 2**20
LEAST_COMPILE_SECONDS = 0.1
_LEAST_LEFT = 0.5  # of a claim, once those before it have taken theirs
_MOST_EVIDENCE = 24


class LinkedFinding(NamedTuple):
    finding: Finding
    evidence: Sequence[Lineage]


class _Waste(NamedTuple):
    """The claims of one kind and cause, the largest first."""

    kind: str
    claims: Sequence[Claim]
    faster: Mapping[TimedPiece, float]
    smaller: Mapping[LiveBuffer, int]


def ranked(context: RuleContext, claims: Mapping[str, Sequence[Claim]]) -> list[LinkedFinding]:
    """`claims` are by kind, and of two that save about as much, the earlier kind is told."""
    groups: defaultdict[tuple[str, Hashable], list[Claim]] = defaultdict(list)
    for kind, of_kind in claims.items():
        for claim in of_kind:
            groups[kind, claim.source if claim.cause is None else claim.cause].append(claim)
    wastes = (_merged(context, kind, group) for (kind, _), group in groups.items())
    weighed = [(waste, saving) for waste in wastes if (saving := _saving(context, waste))]
    taken_time: dict[TimedPiece, float] = {}
    taken_memory: dict[LiveBuffer, int] = {}
    found = []
    for waste, whole in sorted(weighed, key=lambda pair: -round(pair[1].share, 1)):
        faster = {piece: max(0, part - taken_time.get(piece, 0)) for piece, part in waste.faster.items()}
        smaller = {buffer: max(0, size - taken_memory.get(buffer, 0)) for buffer, size in waste.smaller.items()}
        left = _saving(context, waste._replace(faster=faster, smaller=smaller))
        if left and left.share >= _LEAST_LEFT * whole.share:
            taken_time |= {piece: taken_time.get(piece, 0) + part for piece, part in faster.items()}
            taken_memory |= {buffer: taken_memory.get(buffer, 0) + size for buffer, size in smaller.items()}
            found.append(_finding(waste, whole))
    return sorted(found, key=lambda each: -each.finding.saving.share)


def _merged(context: RuleContext, kind: str, claims: Sequence[Claim]) -> _Waste:
    faster: dict[TimedPiece, float] = {}
    smaller: dict[LiveBuffer, int] = {}
    sizes = []
    for claim in claims:
        seconds = 0.0
        for work, part in claim.faster.items():
            for piece in context.time.pieces(work):
                faster[piece] = max(faster.get(piece, 0), min(part, 1))
                seconds += part * piece.seconds
        for buffer, size in claim.smaller.items():
            smaller[buffer] = max(smaller.get(buffer, 0), min(size, buffer.bytes))
        sizes.append((seconds, sum(claim.smaller.values()), claim.compile_seconds))
    order = sorted(range(len(claims)), key=sizes.__getitem__, reverse=True)
    return _Waste(kind, [claims[k] for k in order], faster, smaller)


def _saving(context: RuleContext, waste: _Waste) -> Saving | None:
    """None if it is too small to be worth a change. So is each of its figures that is."""
    first = waste.claims[0]
    seconds = sum(part * piece.seconds for piece, part in waste.faster.items())
    seconds -= sum(claim.instead for claim in waste.claims)
    freed = _fall_of_peak(context, waste.smaller)
    compiling = sum(claim.compile_seconds for claim in waste.claims)
    shares = {}
    if seconds >= context.time.rates.least_seconds:
        shares[f"time on {first.only_on}" if first.only_on else "time"] = seconds / context.time.total
    if freed >= LEAST_BYTES:
        shares["memory"] = freed / context.memory.peak
    if compiling >= LEAST_COMPILE_SECONDS or (compiling and first.recurs):
        shares["compile time"] = compiling / (first.of_compile_seconds or context.compile_seconds)
    least = {"time": first.least_share or LEAST_SHARE}
    shares = {cost: min(share, 1.0) for cost, share in shares.items() if share >= least.get(cost, LEAST_SHARE)}
    if not shares:
        return None
    largest = max(shares, key=shares.__getitem__)
    return Saving(
        seconds if "time" in shares else None,
        freed if "memory" in shares else None,
        compiling if "compile time" in shares else None,
        shares[largest],
        largest,
        not all(claim.is_measured for claim in waste.claims),
    )


def _fall_of_peak(context: RuleContext, smaller: Mapping[LiveBuffer, int]) -> int:
    """Another step may then be the highest."""
    if sum(smaller.values()) < LEAST_BYTES:
        return 0
    memory = context.memory
    if sum(size for b, size in smaller.items() if b.first <= memory.peak_step <= b.last) < LEAST_SHARE * memory.peak:
        return 0
    steps = len(memory.steps)
    gone = in_use((replace(buffer, bytes=size) for buffer, size in smaller.items()), steps)
    return memory.peak - max(alive - freed for alive, freed in zip(in_use(memory.buffers, steps), gone))


def _finding(waste: _Waste, saving: Saving) -> LinkedFinding:
    first = waste.claims[0]
    evidence = list(dict.fromkeys(work for claim in waste.claims for work in claim.evidence))[:_MOST_EVIDENCE]
    names, what_if = [work.name for work in evidence], dict(first.what_if) if first.what_if else None
    finding = Finding(waste.kind, first.source, first.summary, names, saving, first.remedy, what_if, len(waste.claims))
    return LinkedFinding(finding, [work.lineage for work in evidence])
