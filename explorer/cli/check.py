"""`check`."""

from __future__ import annotations

import argparse
import os
from argparse import Namespace

from explorer.answers.exploration import Exploration
from explorer.answers.guard import checking
from explorer.answers.guard.baseline import FIGURES, Baseline, baseline_at, baseline_in, write_baseline
from explorer.answers.guard.taking import facts_to_check
from explorer.api.trace import exploration_of
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.files import read_file
from explorer.base.tables import as_text
from explorer.cli.commands import check_output_of, open_trace, standard_input, warn
from explorer.cli.inputs import user_path
from explorer.cli.terminal import say, say_json, working
from explorer.sources.readers import reader_for, saved_trace

_NAMES = {"flops": "work", "bytes": "traffic", "peak": "peak memory", "kernels": "the number of kernels"}
_FOR_A_COMPILER = ("target", "compiler", "set", "module")


def add_check_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--against", metavar="OLD", help="a baseline, or anything that NEW may be")
    parser.add_argument("--save", type=user_path, metavar="BASELINE.json", help="write NEW's baseline")
    for figure, default in checking.MARGINS.items():
        shown = "off, and --save then keeps no time" if default is None else f"{default:g}"
        purpose = f"how much {_NAMES.get(figure, figure)} may grow (default: {shown})"
        parser.add_argument(f"--{figure}", type=margin, default=default, metavar="MARGIN", help=purpose)
    purpose = "let new findings of this kind, or all, pass; may be repeated"
    parser.add_argument("--allow", action="append", default=[], metavar="KIND", help=purpose)


def margin(text: str) -> float | None:
    if text.lower() in ("off", "none"):
        return None
    try:
        if (share := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) >= 0:
            return share
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is no margin: give a share such as 0.05 or 5%, or off")


def check(flags: Namespace) -> int:
    if flags.against is None and not flags.save:
        raise HloError("there is nothing to check against", hint="Give --against OLD, or --save BASELINE.json first.")
    checking.check_limits(margins := {figure: getattr(flags, figure) for figure in FIGURES}, flags.allow)
    check_output_of(flags.save, flags.new, *filter(None, [flags.against, flags.times, flags.times_old]))
    piped = None if flags.against is None else _piped(flags.against)
    baseline = None if flags.against is None else _baseline(flags.against, piped)
    trace = open_trace(flags.new, flags, namesake=baseline.program if baseline else "")
    new, found = exploration_of(trace), None
    if flags.against is not None:
        old = baseline or _old_program(flags, trace.module.name, piped)
        with working("Checking"):
            found = checking.check(new, old, margins, flags.allow)
    if flags.save:
        with working(f"Writing {flags.save}"):
            write_baseline(facts_to_check(new, with_time=flags.time is not None).baseline, flags.save)
    warn(trace, shows_costs=True)
    if flags.json:
        say_json(found or {"path": str(flags.save), "bytes": flags.save.stat().st_size})
    else:
        written = [f"Wrote {flags.save}, {units.size(flags.save.stat().st_size)}"] if flags.save else []
        say(as_text([*(found.sections() if found else ()), *written], wraps_sentences=True))
    return int(found is not None and not found.passes)


def _piped(file: str) -> bytes | None:
    """What can be read only once, as in --against <(git show main:step.json)."""
    if file == "-":
        return standard_input()
    path = user_path(file)
    return read_file(path) if os.path.exists(path) and path.is_fifo() else None


def _baseline(file: str, piped: bytes | None) -> Baseline | None:
    return (
        baseline_at(user_path(file)) if piped is None else baseline_in(piped, "standard input" if file == "-" else file)
    )


def _old_program(flags: Namespace, namesake: str, piped: bytes | None) -> Exploration:
    if reader_for(user_path(flags.against)) is saved_trace:  # compiled again, it would no longer be the old one
        flags = Namespace(**vars(flags) | dict.fromkeys(_FOR_A_COMPILER))
    return exploration_of(open_trace(flags.against, flags, "_old", namesake, piped))
