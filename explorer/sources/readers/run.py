"""A watched run, or any folder that has both a dump and a profile."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from explorer.base.errors import HloError
from explorer.base.targets import UNKNOWN
from explorer.hlo.linking import empty_module
from explorer.record.programs import total_time
from explorer.record.python.after_run import add_python_of_run
from explorer.record.record import Record
from explorer.runtime.compilation import RecordedCompilation
from explorer.sources.keywords import Keywords
from explorer.sources.opened import Opened
from explorer.sources.profiles.times import with_times_of
from explorer.sources.programs.joined import (
    JoinedProgram,
    JoinedPrograms,
    has_dump_and_profile,
    programs_of_folder,
    programs_of_run,
)
from explorer.sources.readers.dump import dumped
from explorer.sources.readers.profile import open_program
from explorer.xla.watching import is_watched_run

_MOST_LISTED = 20
_NO_PASSES = "The run has no HLO between the passes. Watch with --passes, or passes=True, to add it."


def accepts(source: object) -> bool:
    return isinstance(source, Path) and (is_watched_run(source) or has_dump_and_profile(source))


def programs_in(source: Path) -> JoinedPrograms:
    return programs_of_run(source) if is_watched_run(source) else programs_of_folder(source)


def read(source: Path, arguments: Sequence[Any], keywords: Keywords) -> Opened:
    return open_joined(source.absolute(), programs_in(source.absolute()), arguments, keywords)


def open_joined(path: Path, found: JoinedPrograms, arguments: Sequence[Any], keywords: Keywords) -> Opened:
    if not found.programs:
        hint = "\n".join([*found.notes, "Does the code call a jitted function that it had not called before?"])
        raise HloError(f"nothing was compiled while {path.name} was recorded", hint=hint)
    namesakes = [each for each in found.programs if each.name == keywords.namesake and keywords.module is None]
    chosen, *others = sorted(namesakes or fitting(found.programs, keywords.module), key=_weight, reverse=True)
    opened = _open_one(chosen, arguments, keywords)
    opened.compilation.module.read_from = path
    if not keywords.choose_xla(by_default=True):
        return opened
    record = opened.compilation.record
    record.programs = found.listed(chosen)
    record.notes[:0] = filter(None, [_note_on_choice(chosen, others), chosen.row.note, *found.notes])
    return replace(opened, choose=lambda label: open_joined(path, found, (), Keywords.parse(module=label)))


def _open_one(program: JoinedProgram, arguments: Sequence[Any], keywords: Keywords) -> Opened:
    if not program.dump:
        if program.profile:
            return open_program(program.profile[0].recording, program.profile[1], keywords, arguments)
        nothing = HloError(f"the run holds no HLO of {program.row.module}")
        if arguments or keywords.ask_to_compile:
            raise nothing
        record = Record(empty_module(program.name, nothing), [str(UNKNOWN)], compiler="xla", lacks_hlo=nothing.cause)
        return Opened(RecordedCompilation(record, nothing))
    dump, with_xla = program.dump(), keywords.choose_xla(by_default=True)
    if program.watched:
        module, watched = dump.record.module, program.watched
        module.weak_arguments, module.meshes, module.device_ids = (
            watched.weak_arguments,
            watched.meshes,
            watched.device_ids,
        )
    opened = dumped(dump).open(arguments, keywords, with_xla)
    if program.watched and with_xla:
        dump.record.notes[:] = _in_terms_of_watch(dump.record.notes)
        add_python_of_run(dump.record, program.watched.time)
    if not (with_xla and program.profile):
        return opened
    try:
        return with_times_of(opened, program.profile[0], [program.profile[1]], is_of_same_run=bool(program.watched))
    except HloError as refusal:
        dump.record.notes.insert(0, f"It has no recorded times, since {refusal.cause}.")
        return opened


def _in_terms_of_watch(notes: Sequence[str]) -> list[str]:
    """A dump's notes name the flags that would add what it lacks, but a watch sets XLA's flags itself."""
    return [_NO_PASSES if "pass_re" in note else note for note in notes if "pass_re" in note or "--xla_" not in note]


def _weight(program: JoinedProgram) -> tuple[float, bool, int]:
    return program.row.total_seconds or 0, program.row.kind == "function", program.row.hlo_bytes or 0


def fitting(programs: Sequence[JoinedProgram], wanted: object) -> Sequence[JoinedProgram]:
    """By its `module`, its name, its number, or a part of its name. Several are compilations of one name."""
    if wanted is None:
        return programs
    word = str(wanted).strip() if type(wanted) is int or isinstance(wanted, str | np.integer) else ""
    number = re.fullmatch(r"(?:module_?)?([0-9]{1,20})", word)
    fits = (
        [each for each in programs if word == each.row.module]
        or [each for each in programs if word in (each.row.name, each.name)]
        or [each for each in programs if each.profile and word == each.profile[0].labels[each.profile[1]]]
        or [each for each in programs if number and int(number[1]) in each.numbers]
        or [each for each in programs if word and not number and word.lower() in str(each.row.module).lower()]
    )
    if not fits:
        raise HloError(f"there is no program {wanted!r} in this folder", hint=f"It holds:\n{_listed(programs)}")
    if len({each.name for each in fits}) > 1:
        raise HloError(f"{wanted!r} fits {len(fits)} programs", hint=f"Name one of them:\n{_listed(fits)}")
    return fits


def _note_on_choice(chosen: JoinedProgram, others: Sequence[JoinedProgram]) -> str:
    if not others:
        return ""
    why = "which took longest" if chosen.row.total_seconds else "the largest"
    return (
        f"This is {chosen.row.module}, {why} of {len(others) + 1} programs. explorer.programs lists them, and "
        f'module= picks one, as in module="{others[0].row.module}".'
    )


def _listed(programs: Sequence[JoinedProgram]) -> str:
    rows = [each.row for each in sorted(programs, key=_weight, reverse=True)[:_MOST_LISTED]]
    lines = [
        f"  {row.module}  {total_time(row.total_seconds, row.devices) if row.total_seconds else ''}".rstrip()
        for row in rows
    ]
    hidden = len(programs) - len(rows)
    return "\n".join([*lines, f"  and {hidden} more"] if hidden else lines)
