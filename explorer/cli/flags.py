"""The commands and their flags."""

from __future__ import annotations

import argparse
from importlib import metadata
from typing import Any

from explorer.cli import check, commands, doctor, programs, run, watch
from explorer.cli.answers import add_answer_flags, answer_commands, kernels
from explorer.cli.inputs import literal, setting, user_path

_FILE = "HLO or StableHLO text, a dump's folder, a profile or a saved trace; - reads standard input"
_STATUS = "Exit status: 0 done; 1 a difference or a fault was found; 2 bad input; 3 --check or --gpu could not check."


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hlo-explorer", description="See what a compiler made of a tensor program.", epilog=_STATUS
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {metadata.version('hlo-explorer')}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *files: str, job: Any = None) -> argparse.ArgumentParser:
        shown = purpose.replace("%", "%%")
        own = subparsers.add_parser(name, help=shown, description=purpose, epilog=_STATUS, allow_abbrev=False)
        own.set_defaults(job=job, parser=own)
        own.add_argument("--json", action="store_true", help="print the outcome as JSON")
        for file in files:
            own.add_argument(file, metavar=file.upper(), help=_FILE)
        if files:
            _add_compiler_flags(own)
            own.add_argument("--module", type=literal, help="one module of a file, dump or profile, by number or name")
            own.add_argument("--times", type=user_path, metavar="PROFILE", help="a profile whose times it then has")
        return own

    subparsers.add_parser(
        "lab",
        help="open the tour in JupyterLab",
        description="Opens the tour in JupyterLab. First it copies the notebooks that ./notebooks lacks into it.",
        epilog="All other arguments go to Jupyter, for example --port=9000 or --no-browser.",
        allow_abbrev=False,
    )

    watching = subparsers.add_parser("watch", help=watch.PURPOSE, description=watch.PURPOSE, epilog=watch.EPILOG)
    watch.add_watch_flags(watching)

    listing = command("programs", "list the programs of a watched run, a dump or a profile", job=programs.programs)
    listing.add_argument("source", type=user_path, metavar="SOURCE", help="one of those, or a file of modules")
    listing.add_argument("--all", action="store_true", help="also show eager ops, and every recompile")

    show = command("show", "print one stage of a compilation", "file", job=commands.show)
    show.add_argument("--stage", default="hlo", help="a stage's name, or a kind for its last stage (default: hlo)")
    show.add_argument("--list", action="store_true", help="list the stages and the kernels instead")
    show.add_argument("--kernel", help="print only the lines of this kernel")

    running = command("run", "run a module, and time it", "file", job=run.run)
    _add_inputs(running)
    running.add_argument("--outputs", type=user_path, metavar="Y.npz", help="write the results here")
    running.add_argument("--check", action="store_true", help="compare the results with the reference interpreter's")

    report = command("report", "write the explorer as one HTML file, or as a saved trace", "file", job=commands.report)
    report.add_argument("-o", "--output", type=user_path, required=True, metavar="X.html", help="the report, or X.json")
    report.add_argument("--run", action="store_true", help="run and check it on made-up data first")
    report.add_argument("--source", action="store_const", const=True, help="include the files that metadata names")
    report.add_argument("--no-source", action="store_const", const=False, dest="source", help="leave out all Python")
    report.add_argument("--paths", action="store_true", help="keep whole paths")
    report.add_argument("--values", action="store_true", help="keep the data of constants, and array values")

    diff = command("diff", "compare two compilations", "a", "b", job=commands.diff)
    _add_second_side(diff, "B", "A")
    diff.add_argument("--stage", default="fusion", help="the stage whose lines are compared (default: fusion)")
    diff.add_argument("--run", action="store_true", help="also compare results, and times taken in alternation")
    diff.add_argument("-o", "--output", type=user_path, metavar="X.html", help="also write the comparison as a report")

    guarding = command("check", "fail if a program is worse than it was, or save its baseline", "new", job=check.check)
    check.add_check_flags(guarding)
    _add_second_side(guarding, "OLD", "NEW")

    command("kernels", "list the kernels with their costs and lines, the costliest first", "file", job=kernels)

    for name, purpose, function in answer_commands():
        asking = command(name, purpose, "file")
        _add_inputs(asking)
        add_answer_flags(asking, function)

    checking = command("doctor", "say what is installed, what is missing, and how to get it", job=doctor.doctor)
    checking.add_argument("--gpu", action="store_true", help="instead, check and time our kernels on the GPU at hand")
    return parser


def _add_second_side(parser: argparse.ArgumentParser, side: str, first: str) -> None:
    _add_compiler_flags(parser, side)
    purpose = f"like --module, but for {side} alone"
    parser.add_argument(f"--module-{side.lower()}", type=literal, metavar="MODULE", help=purpose)
    purpose = f"{side}'s profile; --times is then {first}'s"
    parser.add_argument(f"--times-{side.lower()}", type=user_path, metavar="PROFILE", help=purpose)


def _add_compiler_flags(parser: argparse.ArgumentParser, side: str = "") -> None:
    def add(name: str, purpose: str, **details: Any) -> None:
        flag, own = f"--{name}-{side.lower()}".removesuffix("-"), f"like --{name}, but for {side} alone"
        parser.add_argument(flag, help=own if side else purpose, **details)

    add("target", "a target, such as cpu, cuda:sm_90 or sim; may be repeated", action="append", metavar="T")
    add("compiler", "our compiler, which is the default for text, or the real XLA", choices=("explorer", "xla"))
    add("set", "an option of the compiler; may be repeated", action="append", type=setting, metavar="NAME=VALUE")


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    purpose = "an .npz of arguments, or an .npy of one; may be repeated; any others are made up"
    parser.add_argument("--inputs", type=user_path, action="append", default=[], metavar="X.npz", help=purpose)
    purpose = "read the raw bytes that NumPy saves for an f8 array as the parameter's type"
    parser.add_argument("--raw-inputs", action="store_true", help=purpose)
