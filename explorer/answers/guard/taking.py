"""The baseline of an exploration. Each figure comes from the answer that owns it."""

from __future__ import annotations

import re
import statistics
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from explorer.answers.attribution.counts import counts_by_line
from explorer.answers.communication.listing import collectives
from explorer.answers.exploration import Exploration
from explorer.answers.findings.results import Finding
from explorer.answers.findings.review import new_review
from explorer.answers.findings.rules import RULES
from explorer.answers.guard.baseline import FIGURES, Baseline, CostedLine, Figure
from explorer.answers.memory import memory_on_arguments, peak_by_line, sizes_from
from explorer.answers.running.kinds import kind_of_kernel
from explorer.answers.running.profile import profile
from explorer.answers.summary import Summary, summary
from explorer.base import units
from explorer.base.errors import HloError
from explorer.hlo.shapes import leaves
from explorer.record.attribution.parts import NO_LINE, attribution, main_line
from explorer.record.measurements import recorded_times
from explorer.record.memory import AssumedSizes
from explorer.record.python.line_words import own_name
from explorer.record.python.source import has_source
from explorer.record.python.user_lines import HEAVIEST_FIRST, user_lines
from explorer.record.record import Record
from explorer.record.sharing import shared_message

_MOST_OPS, _MOST_SHAPES, _MOST_CALLS = 3, 5, 25
_PLUMBING = {"parameter", "constant", "tuple", "get-tuple-element", "call", "fusion", "bitcast", "reshape", "broadcast"}
_PLACE = re.compile(r"(.+):([0-9]{1,18})")
_NUMBERING = re.compile(r"(?<=^cell) [0-9]+| \([0-9]+\)$")  # which depends on the order in which things ran
_ByLine = Mapping[str, float]


class ProgramFacts(NamedTuple):
    """A baseline with all its lines, and what only the program at hand can tell."""

    baseline: Baseline
    sources: Sequence[str]  # of each line, such as "model.py:14"
    findings: Sequence[Sequence[Finding]]  # of each line


def facts_to_check(exploration: Exploration, with_time: bool) -> ProgramFacts:
    record = exploration.compilation.record
    if record.problems and not (record.fused or record.lacks_hlo):
        fault = record.problems[0]
        raise HloError(f"{record.module.name} does not compile: {fault.cause}", fault.span, fault.hint)
    untimed = exploration.with_compilation(exploration.compilation)  # or a run would change what is found
    whole, sizes = summary(untimed), sizes_from(record.module, exploration.arguments, {})
    counted = [figure for figure in FIGURES if figure != "time"]
    baseline = Baseline(
        program=record.module.name,
        setting=_setting(exploration, whole, sizes),
        totals={key: AssumedSizes(sizes).of(whole[key]) for key in counted if whole[key] is not None},
        unknown={key: shared_message(whole.unknown[key]) for key in counted if whole[key] is None},
        problems=len(record.problems),
        has_python=attribution(record).has_python or any(k.listed and k.listed.source for k in record.kernels),
        lines=[],
    )
    parts = _by_line(untimed, whole, sizes)
    baseline.in_part = {
        key: round(sum(parts[key].values())) for key in counted if whole[key] is None and parts.get(key)
    }
    if with_time:
        parts["time"] = _add_time(baseline, exploration)
    found: defaultdict[str, list[Finding]] = defaultdict(list)
    if record.lacks_hlo:
        baseline.unknown["findings"] = shared_message(record.lacks_hlo)
    else:
        reviewed = new_review(untimed, uses_compile_times=False)
        of_a_job = set() if record.programs else {"recompile"}  # which one program alone cannot show
        baseline.searched = sorted(RULES.keys() - reviewed.unchecked.keys() - of_a_job)
        for finding, _ in reviewed.found:
            found[finding.source or NO_LINE].append(finding)
    has: defaultdict[str, dict[Figure, float]] = defaultdict(dict)
    for figure, by_line in parts.items():
        for source, amount in by_line.items():
            if amount := _three_digits(amount) if figure == "time" else round(amount):
                has[source][figure] = amount
    sources = sorted(has.keys() | found.keys(), key=_in_reading_order)
    baseline.lines = _described(record, sources)
    for source, line in zip(sources, baseline.lines):
        line.has, line.findings = has[source], sorted(finding.kind for finding in found[source])
    return ProgramFacts(baseline, sources, [found[source] for source in sources])


def _by_line(exploration: Exploration, whole: Summary, sizes: Mapping[str, int]) -> dict[Figure, _ByLine]:
    record = exploration.compilation.record
    if record.lacks_hlo:
        return _as_events_tell(record)
    parts, counts = attribution(record), counts_by_line(record, sizes)
    sent: defaultdict[str, float] = defaultdict(float)
    for row in collectives(exploration):
        times = row.total_bytes / row.bytes if row.bytes and row.total_bytes is not None else 1
        for part in row.parts:
            sent[part.source or (NO_LINE if parts.has_python else row.name)] += times * (part.bytes or 0)
    return {
        "kernels": Counter(main_line(parts.of(kernel)) or NO_LINE for kernel in record.kernels),
        "flops": {line: count.flops for line, count in counts.items()},
        "bytes": {line: count.bytes for line, count in counts.items() if count.bytes},
        "peak": {} if whole.peak is None else peak_by_line(record, memory_on_arguments(exploration, None, {})),
        "communication": sent,
    }


def _as_events_tell(record: Record) -> dict[Figure, _ByLine]:
    """With no HLO. A TPU's events have XLA's own estimates."""
    told: dict[Figure, dict[str, float]] = {"kernels": {}, "flops": {}, "bytes": {}}
    for kernel in record.kernels:
        line = (kernel.listed and kernel.listed.source) or NO_LINE
        for sums, amount in zip(told.values(), (1, kernel.total.flops, kernel.total.bytes)):
            if isinstance(amount, int):
                sums[line] = sums.get(line, 0) + amount
    return {**told}


def _add_time(baseline: Baseline, exploration: Exploration) -> _ByLine:
    timed = profile(exploration)
    if not timed.seconds:
        raise HloError(f"the profile holds no whole run of {baseline.program}, so it has no time to check")
    step = -(-len(timed.seconds) // _MOST_CALLS)
    baseline.seconds = list(map(_three_digits, timed.seconds[::step]))
    baseline.totals["time"] = _three_digits(statistics.median(timed.seconds))
    baseline.setting["machine"] = timed.machine
    return {line: row.seconds for line, row in timed.by_line.items()}


def _three_digits(seconds: float) -> float:
    return float(f"{seconds:.3g}")


def _setting(exploration: Exploration, whole: Summary, sizes: Mapping[str, int]) -> dict[str, str]:
    record, timing = exploration.compilation.record, recorded_times(exploration.measurements)
    made = record.circumstances
    setting = {
        "compiler": record.compiler,
        "target": next(iter(record.targets), ""),
        "device count": str(timing["recorded"]["devices"] if timing and record.lacks_hlo else whole.devices),
        "jax version": made.versions.get("jax", ""),
        "options": " ".join(f"{name}={shared_message(value)}" for name, value in sorted(made.options.items())),
        "arguments": "" if record.lacks_hlo else _arguments(record),
        "run-time sizes": " ".join(f"{name}={size}" for name, size in sorted(sizes.items())),
        "basis of the peak": "" if whole.peak is None else "an estimate" if whole.is_peak_estimated else "a plan",
    }
    return {key: text for key, text in setting.items() if text}


def _arguments(record: Record) -> str:
    """The shapes, the largest first. A checksum stands for all but a few."""
    arrays = [leaf for op in record.module.entry.parameters for leaf in leaves(op.shape)]
    names = [f"{x.dtype}[{','.join(map(str, x.dims))}]" for x in arrays]
    shapes, size = Counter(names), {name: AssumedSizes().of(x.bytes) for name, x in zip(names, arrays)}
    order = sorted(shapes, key=lambda shape: (-size[shape] * shapes[shape], shape))
    texts = [f"{shapes[shape]} of " * (shapes[shape] > 1) + shape for shape in order]
    if len(texts) > _MOST_SHAPES + 1:
        rest = texts[_MOST_SHAPES:]
        texts[_MOST_SHAPES:] = [f"and {units.counted(len(rest), 'other shape')} (checksum {_checksum(str(rest))})"]
    return ", ".join(texts) or "none"


def _described(record: Record, sources: Sequence[str]) -> list[CostedLine]:
    lines = user_lines(record)
    opcodes: defaultdict[str, set[str]] = defaultdict(set)
    functions: dict[tuple[str, str], str] = {}
    for op in record.module.instructions:
        for source in attribution(record).lines_of(op.lineage):
            opcodes[source].add(op.opcode)
    for stack in {id(stack): stack for stack in lines.stacks.values()}.values():
        functions |= {(lines.titles[frame.file], str(frame.line)): own_name(frame.function) for frame in stack}
    python = (line for stage in record.stages if has_source(stage) for line in stage.lines)
    code = {f"{line.place.title}:{line.place.number}": "".join(line.text.split()) for line in python if line.place}

    def described(source: str) -> CostedLine:
        kinds = sorted(opcodes[source] - _PLUMBING or opcodes[source])
        ops = " ".join(sorted(kinds, key=lambda kind: kind not in HEAVIEST_FIRST)[:_MOST_OPS])
        if not (place := _PLACE.fullmatch(source)):
            return CostedLine(" ".join(map(kind_of_kernel, source.split())), ops)
        at = " ".join(filter(None, [_NUMBERING.sub("", place[1]), functions.get((place[1], place[2]))]))
        return CostedLine(at, ops, _checksum(code[source]) if source in code else "")

    return list(map(described, sources))


def _in_reading_order(source: str) -> tuple[bool, list[str | int]]:
    """Lines first, and numbers by their value."""
    parts = re.split(r"([0-9]{1,18})", source)
    return not _PLACE.fullmatch(source), [int(part) if k % 2 else part for k, part in enumerate(parts)]


def _checksum(text: str) -> str:
    """Too short to give the text away."""
    return f"{zlib.crc32(text.encode(errors='replace')) & 0xFFFF:04x}"
