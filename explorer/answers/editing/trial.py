"""Has a worker process run an edit, watches over it, and checks what comes back against the reference."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from explorer.answers.agreement import Kind, Verdict
from explorer.answers.checking import check_results
from explorer.answers.editing.code import KernelCode
from explorer.answers.editing.messages import OVERRUN, Reply, Request, Side, Step, same_bits
from explorer.answers.racing import Difference, Spread, spread, verdict
from explorer.answers.timing import what_is_made_up
from explorer.base.errors import HloError
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.llvm.native import why_foreign
from explorer.compiler.machines import is_cpu
from explorer.reference.made_up import complete_arguments
from explorer.reference.made_up.constants import fill_constants
from explorer.runtime.values import conform
from explorer.system.workers import Died, Worker

TIME_LIMIT = 10.0  # seconds
_LONGEST_TIME_LIMIT = 86_400
_VARIES = ". It changes from run to run: does the edit read beside an array, or leave elements unwritten?"
_MOST_SAID = 1000  # characters


@dataclass(frozen=True, slots=True)
class Times:
    """Measured turn about."""

    original: Spread
    edited: Spread
    difference: Difference  # its ratio is above 1 where the edit is faster


@dataclass(frozen=True, slots=True)
class Edit:
    kernel: str
    device: str
    verdict: Kind
    agrees: bool | None  # with the reference; None where there can be no comparison
    summary: str
    without_elements: str = field(repr=False)  # the summary as it may leave the machine
    same_bits: bool  # as the original's result
    made_up: str  # what the user did not give, in words
    seconds: Times | None  # of the whole program; None on the simulator
    cycles: Times | None  # of the kernel alone, on a CPU
    counters: dict[str, tuple[int, int]]  # on the simulator: the kernel's, for the original and for the edit
    result: Any = field(repr=False)


def kernel_code(compilation: ExplorerCompilation, kernel: str, language: str, target: str | None) -> str:
    return KernelCode(compilation.codegen(_target(compilation, language, target)), kernel).text(language)


def try_edit(
    compilation: ExplorerCompilation,
    kernel: str,
    text: str,
    language: str,
    target: str | None,
    given: Sequence[Any] = (),
    time_limit: float = TIME_LIMIT,
    progress: Callable[[str], None] = lambda _: None,
) -> Edit:
    """Parameters past `given` get made-up values."""
    target, options = _target(compilation, language, target), compilation.options
    if not isinstance(text, str):
        raise HloError(f"the edit must be a string, not {type(text).__name__}")
    if not (isinstance(time_limit, int | float) and 0 < time_limit <= _LONGEST_TIME_LIMIT):
        raise HloError(f"time_limit must be seconds, above 0 and at most a day, not {time_limit!r}")
    if options.custom_calls or options.replicas > 1:
        raise HloError("an edit runs in a process of its own, which has neither your custom calls nor replicas")
    codegen = compilation.codegen(target)
    KernelCode(codegen, kernel)  # refuses an unknown kernel at once
    if is_cpu(target) and (refusal := why_foreign(codegen.machine)):
        raise refusal
    module = fill_constants(compilation.module)
    arguments = conform(module, complete_arguments(compilation.module, given))
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    request = Request(str(module), target, options, kernel, language, text, arguments, time_limit)
    device, before, after = _ask(request, progress)
    progress("checking against the reference")
    made_up = what_is_made_up(compilation, given)
    judged, result = _check(ExplorerCompilation(module, [], options), arguments, before, after, made_up)
    return Edit(
        kernel,
        device,
        judged.verdict,
        judged.agrees,
        judged.summary,
        judged.without_elements,
        same_bits(before.result, result),
        made_up,
        _times(before.seconds, after.seconds),
        _times(before.cycles, after.cycles),
        {name: (count, after.counters[name]) for name, count in before.counters.items()},
        result,
    )


def editable(targets: Sequence[str]) -> list[tuple[str, str]]:
    """Each target with each language that it has."""
    compiled = [target for target in targets if target != "interpreter"]
    return [(target, language) for target in compiled for language in (["llvm"] if is_cpu(target) else ["llvm", "ptx"])]


def _target(compilation: ExplorerCompilation, language: str, target: str | None) -> str:
    if language not in ("llvm", "ptx"):
        raise HloError(f'language must be "llvm" or "ptx", not {language!r}')
    offered = editable(compilation.targets)
    found = next((own for own, spoken in offered if spoken == language and target in (None, own)), None)
    if found is None:
        hint = f"Its targets are {', '.join(compilation.targets)}. what_if(target=...) gives a trace with others."
        raise HloError(f"this trace has no {language} code{f' for {target}' if target else ''}", hint=hint)
    return found


def _check(
    compilation: ExplorerCompilation, arguments: Sequence[Any], before: Side, after: Side, made_up: str
) -> tuple[Verdict, Any]:
    """The verdict, and the result that it is about: a wrong one, if any run of the edit gave such."""
    results = [after.result, *after.other_results]
    original, *verdicts = check_results(compilation, arguments, [before.result, *results], bool(made_up))
    edited, result = next(
        (pair for pair in zip(verdicts, results) if pair[0].agrees is False), (verdicts[0], results[0])
    )
    if edited.agrees is not False:
        return edited, result
    if original.agrees is False:
        return edited.framed(after="; the original differs too"), result
    return edited.framed(after=_VARIES * bool(after.other_results)), result


def _times(before: Sequence[float], after: Sequence[float]) -> Times | None:
    return Times(spread(before), spread(after), verdict(before, after)) if before and after else None


def _ask(request: Request, progress: Callable[[str], None]) -> Reply:
    """A new process each time: code that wrote where it should not have leaves nothing behind."""
    step = Step("starting")
    with closing(Worker.of_module("explorer.answers.editing.worker")) as worker:
        try:
            message: Step | Reply = worker.ask(request)
            while isinstance(message, Step):
                step = message
                progress(step.doing)
                message = worker.ask(None, step.seconds)
        except TimeoutError:
            hint = "Does a loop never end? For more time, give time_limit= to trace.edit."
            raise HloError(f"stopped after {step.seconds:.3g} s while {step.doing}", hint=hint) from None
        except Died as death:
            if overrun := re.search(f"^{OVERRUN}(.*)", death.said, re.MULTILINE):
                raise HloError(overrun[1]) from None
            cause = f"the worker ended while {step.doing}: {death.how}. Only its own process was harmed."
            raise HloError(cause, hint=death.said[-_MOST_SAID:]) from None
    return message
