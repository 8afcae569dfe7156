"""The process in which edited code runs. It compiles the program for itself, answers one request and ends."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from explorer.analysis import racing
from explorer.analysis.editing.code import EDITED, KernelCode
from explorer.analysis.editing.messages import Reply, Request, Side, Step
from explorer.analysis.gpu_timing import Stopwatch
from explorer.errors import HloError, Source
from explorer.llvm.emit import plain_symbol
from explorer.loading import load
from explorer.outside import Outside
from explorer.pipeline import Compilation
from explorer.simulator import LineCounters
from explorer.targets.cpu.runner import NativeRunner
from explorer.targets.cuda.drivers import SimulatedDevice, open_device
from explorer.targets.cuda.runner import DeviceRunner
from explorer.targets.executable import Executable
from explorer.targets.machines import is_cpu, why_no_gpu
from explorer.workers import serve

_PATIENCE = 10  # times the original's run, which an edit has on top of the time limit
_LONGEST_RACE = 25  # seconds; `racing` starts no round after 20


class Trial:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._module, options = load(request.module), replace(request.options, profile=is_cpu(request.target))
        self._backend = Compilation(self._module, [request.target], options).backend(request.target)
        self._code = KernelCode(self._backend, request.kernel)
        self._is_simulated = request.target == "sim" or (not is_cpu(request.target) and bool(why_no_gpu(options)))

    def run(self) -> Iterator[Step | Reply]:
        request = self._request
        # The original takes the same way as the edit, so that nothing else differs.
        original = self._program(self._code.text(request.language))
        yield Step("compiling the edit", request.time_limit)
        edited = self._program(request.text)
        yield Step("running the original")
        start = time.perf_counter()
        before = self._call(original, request.arguments)
        limit = request.time_limit + _PATIENCE * (time.perf_counter() - start)
        yield Step("running the edit", limit)
        start, arguments = time.perf_counter(), copy.deepcopy(request.arguments)
        after = self._call(edited, arguments)
        limit += _PATIENCE * (time.perf_counter() - start)
        if _bytes(edited, arguments) != _bytes(original, request.arguments):
            raise HloError("the edit changed the program's arguments, which a kernel may only read")
        if self._is_simulated:
            yield Reply(SimulatedDevice.name, self._counted(original, before), self._counted(edited, after))
            return
        yield Step("timing the edit against the original", limit + _LONGEST_RACE)
        sides = Side(before, [], [], {}), Side(after, [], [], {})
        with ExitStack() as calls:
            racing.take_turns([self._turn(*pair, calls) for pair in zip((original, edited), sides)])
        yield Reply(edited.runner.device.name if isinstance(edited.runner, DeviceRunner) else request.target, *sides)

    def _program(self, text: str) -> Executable:
        options, runner = self._backend.options, None
        if is_cpu(self._request.target):
            runner = self._code.on_cpu(text)
        device = SimulatedDevice if self._is_simulated else partial(open_device, options.driver)
        program: Executable = Executable(
            self._module, runner or self._code.on_device(text, self._request.language, device), options, lambda: program
        )
        return program

    def _call(self, program: Executable, arguments: Sequence[Any]) -> Any:
        return program(*arguments, outfeed=lambda _: None)

    def _counted(self, program: Executable, result: Any) -> Side:
        assert isinstance(program.runner, DeviceRunner) and isinstance(program.runner.device, SimulatedDevice)
        profiles, symbols = program.runner.device.profiles, map(plain_symbol, self._code.functions)
        total = sum((profiles[symbol].total for symbol in symbols if symbol in profiles), LineCounters())
        return Side(result, [], [], asdict(total))

    def _turn(self, program: Executable, side: Side, calls: ExitStack) -> racing.Turn:
        """It adds its times to `side`."""
        runner, (arrays, sizes) = program.runner, program.prepare(self._request.arguments)
        outside = Outside(None, lambda _: None, {})
        if isinstance(runner, DeviceRunner):
            call, stopwatch = calls.enter_context(runner.call(arrays, sizes, outside)), Stopwatch(runner.device, False)
            call.upload()

        def once() -> None:
            if isinstance(runner, DeviceRunner):
                side.seconds.append(runner.device.seconds_between(*stopwatch.around(call.execute)))
                return
            assert isinstance(runner, NativeRunner)
            start = time.perf_counter()
            runner.run(arrays, sizes, outside)
            side.seconds.append(time.perf_counter() - start)
            if cycles := runner.cycles.get(self._request.kernel):
                side.cycles.append(cycles)

        def turn(budget: float) -> Sequence[float]:
            whole, own = len(side.seconds), len(side.cycles)
            seconds = racing.repeat(once, budget)
            del side.seconds[whole : -len(seconds)], side.cycles[own : -len(seconds)]
            return seconds

        return turn


def _bytes(program: Executable, arguments: Sequence[Any]) -> list[bytes]:
    return [array.tobytes() for array in program.prepare(arguments)[0]]


def _plain(error: HloError, request: Request) -> HloError:
    """Its place is in the user's text only if that is what the simulator or ptxas read."""
    span = error.span
    if span:
        is_own = span.source.text == request.text
        span = replace(span, source=Source(span.source.text, EDITED if is_own else "the PTX that LLVM made"))
    return HloError(error.cause, span, error.hint)


def _messages(request: Request) -> Iterator[Step | Reply]:
    try:
        yield Step("compiling the original")
        yield from Trial(request).run()
    except HloError as error:
        raise _plain(error, request) from None


def main() -> None:
    """The first request is the edit. Each later one lets it go on to its next step."""
    trials: list[Iterator[Step | Reply]] = []

    def answer(request: Request | None) -> Step | Reply:
        if request:
            trials.append(_messages(request))
        return next(trials[0])

    serve(answer)


if __name__ == "__main__":
    main()
