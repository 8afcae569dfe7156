"""`show`, `report` and `diff`."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from explorer.answers.exploration import open_exploration
from explorer.api.comparison import compare
from explorer.api.trace import Trace, exploration_of
from explorer.base import units
from explorer.base.errors import HloError, did_you_mean, showable
from explorer.base.files import check_output, path_in, read_stream
from explorer.base.tables import as_text
from explorer.cli.terminal import complain, say, say_json, with_flags, working
from explorer.record.measurements import recorded_times
from explorer.record.stage import Stage
from explorer.sources.keywords import Keywords
from explorer.sources.loading import load, load_content
from explorer.sources.readers import is_text
from explorer.xla.dump.optimised import is_optimised

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_OF_STAGES = re.compile("no HLO between the passes|no reasons for not fusing|no debug lines")
_MOST_LINES_AFTER_TIMES = 20  # the diff of a real program would push them off the screen


def open_trace(file: str, flags: Namespace, side: str = "", namesake: str = "", piped: bytes | None = None) -> Trace:
    """`side` names flags that go before the common ones. `namesake` is the program of a profile to prefer.

    `piped` is the content of a pipe that has been read already.
    """
    target, compiler = (getattr(flags, name + side) or getattr(flags, name) for name in ("target", "compiler"))
    options = dict([*(flags.set or ()), *(getattr(flags, f"set{side}") or ())])
    own_module, times = getattr(flags, f"module{side}"), getattr(flags, f"times{side}")
    module = options.pop("module", flags.module if own_module is None else own_module)
    if clash := options.keys() & {"source", "compiler", "target", "times"}:
        hint = "The flags are --compiler, --target and --times."
        raise HloError(f"{min(clash)} is no option of the compiler", hint=hint)
    source: Any = Path(file)
    if file == "-":
        source, module = load_content(standard_input(), module, "standard input"), None
    elif piped is not None:
        source, module = load_content(piped, module, file), None
    is_for_xla = compiler or times or any(name.startswith("xla_") for name in options)
    if getattr(flags, "run", False) and not is_for_xla and is_text(source):
        source, module = load(source, module), None
        compiler = "explorer" if is_optimised(source) else None  # XLA's output holds no program to run
    with working(f"Compiling {file}"):
        keywords = replace(Keywords.parse(compiler, target, module, options), namesake=namesake)
        trace = Trace(open_exploration(source, (), keywords, times))
        trace.stages  # noqa: B018
    return trace


def check_output_of(output: Path | None, *inputs: str | Path) -> None:
    """Before any work is done."""
    if output:
        check_output(output, [Path("/dev/stdin") if each == "-" else path_in(Path(each)) for each in inputs])


@cache
def standard_input() -> bytes:
    if sys.stdin is None:
        raise HloError("standard input is closed")
    return read_stream(sys.stdin.buffer, "standard input")


def warn(trace: Trace, shows_costs: bool = False) -> None:
    """What only the stages lack does not bear on a table of costs."""
    record = exploration_of(trace).compilation.record
    for note in (*record.module.notes, *record.notes):
        if not (shows_costs and _OF_STAGES.search(note)):
            complain(with_flags(note), "dim")
    for problem in trace.problems:
        complain(str(HloError(problem.cause, problem.span, with_flags(problem.hint))), "yellow")


def show(flags: Namespace) -> int:
    trace = open_trace(flags.file, flags)
    if flags.list:
        return _list(trace, flags.json)
    exploration_of(trace).check_has_hlo()
    stage, kernels = _stage(trace, flags.stage), [kernel.name for kernel in trace.kernels]
    if flags.kernel and flags.kernel not in kernels:
        raise HloError(f"there is no kernel {flags.kernel}", hint=did_you_mean(flags.kernel, kernels) or "Try --list.")
    with working(f"Making {stage.name}"):
        lines = [(n, line) for n, line in enumerate(stage.lines, 1) if flags.kernel in (None, line.kernel)]
    if not lines and flags.kernel:
        raise HloError(f"the stage {stage.name} has no lines of the kernel {flags.kernel}")
    warn(trace)
    if flags.json:
        rows = [{"text": line.text, "kernel": line.kernel, "origins": sorted(stage.origins(n))} for n, line in lines]
        say_json({"stage": stage.name, "kind": stage.kind, "target": stage.target, "lines": rows})
    else:
        sys.stdout.writelines(f"{showable(line.text)}\n" for _, line in lines)
    return 0


def _stage(trace: Trace, wanted: str) -> Stage:
    """Of the first target that has it. The input of a module that failed is not the last HLO that was asked for."""
    found = [stage for stage in trace.stages if stage.name == wanted]
    if not found and trace.problems:
        raise trace.problems[0]
    alike = [stage for stage in trace.stages if stage.kind == wanted]
    found = found or [stage for stage in reversed(alike) if stage.target == alike[0].target]
    if not found:
        names = ", ".join(dict.fromkeys(stage.name for stage in trace.stages))
        targets = ", ".join(map(str, exploration_of(trace).compilation.record.targets))
        raise HloError(f"there is no stage {wanted} for {targets}", hint=f"There are: {names}")
    return found[0]


def _list(trace: Trace, as_json: bool) -> int:
    warn(trace)
    if as_json:
        stages = [{"name": stage.name, "kind": stage.kind, "target": stage.target} for stage in trace.stages]
        say_json({"stages": stages, "kernels": [kernel.name for kernel in trace.kernels]})
        return 0
    width = max([0, *(len(stage.name) for stage in trace.stages), *(len(kernel.name) for kernel in trace.kernels)])
    if trace.stages:
        say("Stages", "bold")
    for stage in trace.stages:
        say(f"  {stage.name:{width}}  {stage.kind:7}  {stage.target or ''}".rstrip())
    say("Kernels", "bold")
    for kernel in trace.kernels:
        often = "as often as the data decides" if kernel.launches is None else f"{kernel.launches:,} times"
        each = "" if kernel.launches == 1 else f" a launch, launched {often}"
        say(f"  {kernel.name:{width}}  {units.flops(kernel.flops)}, {units.size(kernel.bytes)}{each}")
    return 0


def report(flags: Namespace) -> int:
    check_output_of(flags.output, flags.file, *filter(None, [flags.times]))
    trace = open_trace(flags.file, flags)
    if flags.run:
        with working("Running"):
            if exploration_of(trace).compilation.why_no_run:
                trace.profile()  # a saved trace stands on the times that it holds
            else:
                trace.run()
    with working(f"Writing {flags.output}"):
        trace.save(flags.output, source=flags.source, values=flags.values, paths=flags.paths)
    warn(trace)
    size = flags.output.stat().st_size
    if flags.json:
        say_json({"path": str(flags.output), "bytes": size, "problems": list(map(str, trace.problems))})
    else:
        say(f"Wrote {flags.output}, {units.size(size)}")
    return 0


def diff(flags: Namespace) -> int:
    check_output_of(flags.output, flags.a, flags.b, *filter(None, [flags.times, flags.times_b]))
    first = open_trace(flags.a, flags)
    traces = first, open_trace(flags.b, flags, "_b", first.module.name)
    found = compare(*traces)
    if flags.stage not in found.stages and (problems := [each for t in traces for each in t.problems]):
        raise problems[0]
    is_recorded = all(recorded_times(exploration_of(trace).measurements) for trace in traces)
    has_hlo = all(trace.stages for trace in traces)
    with working("Comparing"):
        lines = found.diff(flags.stage) if has_hlo else None
        ran: dict[str, Any] = {"results": found.results(), "times": found.times()} if flags.run else {}
        ran |= {"times": found.times(), "kernel_times": found.kernel_times()} if is_recorded else {}
        if flags.output:
            found.save(flags.output)
    if flags.json:
        listing = {
            "stage": flags.stage,
            "diff": lines,
            "not_compared": found.not_compared(flags.stage) if has_hlo else None,
        }
        say_json({**listing, "kernels": found.kernels(), "memory": found.memory() if has_hlo else None, **ran})
    else:
        say(found.summary(flags.stage), "bold")
        shown = (lines or f"No difference in the stage {flags.stage}, apart from names." * has_hlo).splitlines()
        if is_recorded:
            sections = ran["kernel_times"].sections()
            say(as_text(sections[1:] if ran["kernel_times"].groups else sections))  # the summary has its first sentence
            if (more := len(shown) - _MOST_LINES_AFTER_TIMES) > 1:
                shown[-more:] = [f"and {more:,} more lines of the diff, which --json and a report (-o) have"]
        for line in shown:
            say(line, _COLOURS.get(line[:1]))
    takes_other_time = is_recorded and ran["times"]["within_noise"] is False
    return int(bool(lines) or takes_other_time or (flags.run and ran["results"]["agrees"] is False))
