"""The process in which edited code runs. It compiles the program for itself, answers one request and ends."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from explorer.answers.editing.code import EDITED, KernelCode
from explorer.answers.editing.exposed_code import ExposedCode
from explorer.answers.editing.guarding import GUARDS, ApartCodegen, GuardedRunner
from explorer.answers.editing.messages import EditReply, EditRequest, EditSide, EditStep, same_bits
from explorer.answers.running import racing
from explorer.base.errors import HloError, Source
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.cpu.runner import NativeRunner
from explorer.compiler.llvm.emit import plain_symbol
from explorer.compiler.pipeline import Codegen
from explorer.runtime.cuda.discovery import is_simulated
from explorer.runtime.cuda.drivers import SimulatedDevice, open_device
from explorer.runtime.cuda.runner import DeviceRunner
from explorer.runtime.cuda.timing import time_with_events
from explorer.runtime.executable import Executable, Runner, discard
from explorer.runtime.timer import Budget, Timer
from explorer.simulator import LineCounters
from explorer.sources.loading import load
from explorer.system.workers import serve

_PATIENCE = 10  # times the original's run, which an edit has on top of the time limit
_LONGEST_BRIEF_RACE = 10  # seconds; that of slow programs is a few of their runs, which the limit allows for


class Trial:
    def __init__(self, request: EditRequest) -> None:
        self._request = request
        self._module, options = load(request.module), replace(request.options, profile=request.target.on_cpu)
        fused = ExplorerCompilation(self._module, [request.target], options).fused
        self._codegen = Codegen(fused, request.target, options)
        self._code = KernelCode(self._codegen, request.kernel)
        self._apart = KernelCode(ApartCodegen(fused, request.target, options), request.kernel)
        self._is_simulated = is_simulated(request.target, options)

    def run(self) -> Iterator[EditStep | EditReply]:
        request = self._request
        # The original takes the same way as the edit, so that nothing else differs.
        text = self._code.text(request.language)
        original, guarded_original = self._runner(self._code, text), self._guarded(text)
        yield EditStep("compiling the edit", request.time_limit)
        edited = self._runner(self._code, request.text)  # first, so that an error quotes the user's own text
        yield EditStep("compiling the edit", request.time_limit)
        guarded = self._guarded(request.text)
        yield EditStep("running the original")
        start = time.perf_counter()
        before = self._call(guarded_original)
        limit = request.time_limit + _PATIENCE * (time.perf_counter() - start)
        results = []
        for guard in GUARDS:
            yield EditStep("running the edit", limit)
            start, guarded.guard = time.perf_counter(), guard
            results.append(self._call(guarded))
        if self._is_simulated:
            edit = EditSide(results[0], [], [], self._counters(guarded, len(GUARDS)), _unlike(results[0], results))
            yield EditReply(SimulatedDevice.name, EditSide(before, [], [], self._counters(guarded_original, 1)), edit)
            return
        limit += _PATIENCE * (time.perf_counter() - start)
        yield EditStep("running the edit", limit)
        before, after = self._call(original), self._call(edited)
        yield EditStep("timing the edit against the original", limit + _LONGEST_BRIEF_RACE)
        sides = EditSide(before, [], [], {}), EditSide(after, [], [], {}, _unlike(after, results))
        turns = [self._turn(runner, side) for runner, side in zip((original, edited), sides)]
        for side, seconds in zip(sides, racing.take_turns(turns)):
            side.seconds.extend(seconds)
        yield EditReply(edited.device.name if isinstance(edited, DeviceRunner) else str(request.target), *sides)

    def _runner(self, code: KernelCode, text: str) -> NativeRunner | DeviceRunner:
        if self._request.target.on_cpu:
            return code.on_cpu(text)
        device = SimulatedDevice if self._is_simulated else partial(open_device, self._codegen.options.driver)
        return code.on_device(text, self._request.language, device)

    def _guarded(self, text: str) -> GuardedRunner:
        if not self._request.target.on_cpu:
            return GuardedRunner(self._runner(self._apart, text), self._apart.lowered)
        code = ExposedCode(text)
        return GuardedRunner(self._apart.on_cpu(code.text, code.imports), self._apart.lowered, code)

    def _program(self, runner: Runner) -> Executable:
        return Executable(self._module, runner, self._codegen.options)

    def _call(self, runner: Runner) -> Any:
        return self._program(runner)(*self._request.arguments, outfeed=discard)

    def _counters(self, guarded: GuardedRunner, runs: int) -> dict[str, int]:
        """The kernel's, for one of the runs so far."""
        runner = guarded.runner
        assert isinstance(runner, DeviceRunner) and isinstance(runner.device, SimulatedDevice)
        profiles, symbols = runner.device.profiles, map(plain_symbol, self._code.functions)
        total = sum((profiles[symbol].total for symbol in symbols if symbol in profiles), LineCounters())
        return {name: count // runs for name, count in asdict(total).items()}

    def _turn(self, runner: NativeRunner | DeviceRunner, side: EditSide) -> racing.Turn:
        """On a CPU it adds the kernel's cycles to `side`."""
        program = self._program(runner)
        if isinstance(runner, DeviceRunner):
            return partial(time_with_events, program, self._request.arguments)
        call = partial(runner.run, *program.bind(self._request.arguments))

        def turn(budget: Budget) -> Sequence[float]:
            seconds, cycles = runner.time_with_cycles(call, Timer(has_run=True), budget)
            side.cycles.extend(filter(None, (each.get(self._request.kernel) for each in cycles)))
            return seconds

        return turn


def _unlike(result: Any, others: Sequence[Any]) -> list[Any]:
    return [other for other in others if not same_bits(other, result)]


def _plain(error: HloError, request: EditRequest) -> HloError:
    """Its place is in the user's text only if that is what the simulator or ptxas read."""
    if span := error.span:
        is_own = span.source.text == request.text
        span = replace(span, source=Source(span.source.text, EDITED if is_own else "the PTX that LLVM made"))
    return HloError(error.cause, span, error.hint)


def _messages(request: EditRequest) -> Iterator[EditStep | EditReply]:
    try:
        yield EditStep("compiling the original")
        yield from Trial(request).run()
    except HloError as error:
        raise _plain(error, request) from None


def main() -> None:
    """The first request is the edit. Each later one lets it go on to its next step."""
    trials: list[Iterator[EditStep | EditReply]] = []

    def answer(request: EditRequest | None) -> EditStep | EditReply:
        if request:
            trials.append(_messages(request))
        return next(trials[0])

    serve(answer)


if __name__ == "__main__":
    main()
