from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from threading import Barrier, BrokenBarrierError

import pytest

import explorer
from explorer import HloError
from explorer.runtime.cuda.drivers import SimulatedDevice, libcuda
from explorer.runtime.cuda.work import LONGEST_GRAPH, DeviceLaunch, Repeat, as_graphs
from tests.runtime.cuda.stand_in import DRIVERS, run_on_stand_in
from tests.runtime.cuda.whole_programs import REPLICATED, SEVERAL_KERNELS, THROUGH_THE_HOST, X, loop


@pytest.mark.parametrize("driver", DRIVERS)
def test_whole_programs_on_the_stand_in(driver):
    code = """
        import explorer
        from tests.runtime.cuda.whole_programs import *

        for scenario in ALL:
            scenario(driver)

        def calls_of(program, *arguments):
            program(*arguments)
            stand_in.calls.clear()
            program(*arguments)
            return stand_in.calls

        calls = calls_of(explorer.compile(loop(20), "cuda"), X, 0)
        assert calls["cuMemcpyDtoHAsync"] == 1, "a counted loop reads back only its result"
        assert not calls["cuMemAlloc"] and not calls["cuGraphInstantiateWithFlags"], "it is planned once"
        if driver == "pycuda":
            assert calls["cuLaunchKernel"] >= 20
        else:
            assert (calls["cuGraphLaunch"], calls["cuLaunchKernel"]) == (1, 0)
        assert calls_of(explorer.compile(loop(), "cuda"), X, 20)["cuMemcpyDtoHAsync"] == 22

        program = explorer.compile(SEVERAL_KERNELS, "cuda")
        for given in on_gpu(X, driver):
            calls = calls_of(program, given)
            assert not calls["cuMemcpyHtoDAsync"] and not calls["cuMemcpyDtoDAsync"], "it is read in place"

        # The stand-in's clock ticks once for each launch, and once for the event before them.
        _, seconds, times = timed(loop(7), driver, X, 0, cold=True)
        assert {round(1e3 * s) for kernel in times.kernels for s in kernel.seconds} == {2}
        assert {round(1e3 * s) for s in seconds} == {1 + sum(kernel.launches for kernel in times.kernels)}
    """
    run_on_stand_in(code, driver)


def test_the_race_on_the_stand_in():
    pytest.importorskip("jax")
    code = """
        from benchmarks.gpu_race import WORKLOADS, Options, report_bandwidth, report_race, with_rows

        gelu = WORKLOADS["gelu"]
        programs = [("gelu", "fusion", *with_rows(gelu, 2)), ("broken", "fusion", "ROOT x = frobnicate()", [])]
        print(*report_race(programs, Options(), platform="cpu"))
        report_bandwidth([WORKLOADS["layer_norm"]], 2, Options())
    """
    printed = run_on_stand_in(code)
    assert "| gelu | - | - | - | " in printed and "fusion, busy: no mean" in printed
    assert "in geometric mean of 1," in printed and "broken did not run" in printed and "differs" not in printed
    assert "layer_norm, 2 rows: 0 GB/s, 100% of a copy's" in printed  # both are one tick of its clock


def test_the_race_counts_overlapping_work_once():
    profiler = pytest.importorskip("jax.profiler")
    from benchmarks.gpu_race import busy_seconds

    def line(name, *spans):
        events = "".join(f"events {{ offset_ps: {a * 1000} duration_ps: {(b - a) * 1000} }}" for a, b in spans)
        return f'lines {{ name: "{name}" {events} }}'

    gpu = line("Stream #1", (0, 10), (30, 40)) + line("Stream #2", (5, 15), (32, 35)) + line("XLA Ops", (0, 99))
    text = f'planes {{ name: "/device:GPU:0" {gpu} }} planes {{ name: "/host:CPU" {line("Stream", (0, 99))} }}'
    assert busy_seconds(profiler.ProfileData.from_text_proto(text)) == 25e-9


class Tallying(SimulatedDevice):
    """Counts what a graph would launch, and runs nothing."""

    def __init__(self):
        super().__init__()
        self.recorded, self.launched, self.replays = [], Counter(), 0

    def record(self, calls):
        self.recorded += calls
        own = Counter(call.kernel for call in calls)

        def replay():
            self.replays += 1
            self.launched += own

        return replay


def test_a_million_steps_are_a_few_thousand_graph_launches():
    program = explorer.compile(loop(1_000_003), "sim")
    device = program._executable.runner.device = Tallying()
    program(X, 0)
    assert max(device.launched.values()) == 1_000_003
    assert len(device.recorded) < 3 * LONGEST_GRAPH and device.replays < 10_000


def test_threads_that_make_the_first_call_at_once_share_a_device():
    runner, together = explorer.compile(SEVERAL_KERNELS, "sim")._executable.runner, Barrier(2)

    def open_slowly():
        with suppress(BrokenBarrierError):  # before Python 3.12, they take turns
            together.wait(1)
        return SimulatedDevice()

    runner._open_device = open_slowly
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: runner.device, range(2))
    assert first is second


def test_graphs_keep_the_order_of_nested_loops():
    a, b, c = (DeviceLaunch(None, 1, (k,)) for k in range(3))
    done = []
    work = [a, Repeat(3, (b, Repeat(700, (c, a)), Repeat(2, (b,)))), Repeat(1000, (a, b, c)), c]
    as_graphs(work, lambda launches: lambda: done.extend(launches))()
    assert done == [a, *[b, *[c, a] * 700, b, b] * 3, *[a, b, c] * 1000, c]


@pytest.mark.parametrize(
    ("text", "options", "names"),
    [(THROUGH_THE_HOST, {}, {"fed", "called", "sent", "spectrum"}), (REPLICATED, {"replicas": 2}, {"sum"})],
)
def test_ops_that_go_by_way_of_the_host_say_so(text, options, names):
    record = explorer.compile(text, "cuda:sm_90", **options)._compilation.record
    decisions = [d for d in record.decisions if d.choice == "goes by way of the host"]
    lines = next(stage for stage in record.stages if stage.name == "loops").lines
    assert {name for decision in decisions for name in decision.subject.origins} == names
    assert {name for line in lines if "by_way_of_the_host" in line.text for name in line.lineage.origins} == names


def test_with_no_driver_cuda_is_refused_but_drawn(monkeypatch, tmp_path):
    monkeypatch.setattr(libcuda, "_NAME", str(tmp_path / "libcuda.so.1"))
    with pytest.raises(HloError, match=r'(?s)no NVIDIA driver.*target="sim"'):
        explorer.compile(SEVERAL_KERNELS, "cuda")
    trace = explorer.explore(SEVERAL_KERNELS, target=["cpu", "cuda"])
    assert "no NVIDIA driver" in repr(trace) and 'target="sim"' in repr(trace)
    assert {(stage.target, stage.kind) for stage in trace.stages} >= {("cpu", "asm"), ("cuda", "ptx")}


def test_an_overrun_between_temporaries_names_line_thread_and_op():
    program = explorer.compile(SEVERAL_KERNELS, "sim", fusion=False)
    buffer = next(each for each in program._executable.runner.program.buffers if each.name == "t")
    object.__setattr__(buffer, "shape", replace(buffer.shape, dims=(15, 32)))  # as if the plan had left too little room
    with pytest.raises(
        HloError, match=r"(?s)line \d+: thread \(\d+, 0, 0\) of block .* of t\b.*made for t\."
    ) as raised:
        program(X)
    ptx = next(stage for stage in program.trace.stages if stage.name == "ptx")
    assert raised.value.kind == "out of bounds" and "st.global" in ptx.lines[raised.value.line - 1].text
