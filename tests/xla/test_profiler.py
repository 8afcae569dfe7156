"""Reading profiles, on made-up events."""

from types import SimpleNamespace

import pytest

from explorer.xla.profiler import RUN, kernel_times


def event(name, start, duration, **stats):
    return SimpleNamespace(
        name=name, start_ns=start, duration_ns=duration, end_ns=start + duration, stats=stats.items()
    )


def profile(planes):
    def plane(name, lines):
        return SimpleNamespace(name=name, lines=[SimpleNamespace(name=k, events=v) for k, v in lines.items()])

    return SimpleNamespace(planes=[plane(*each) for each in planes.items()])


def test_a_kernel_lasts_until_its_end_on_another_thread():
    main = [event(RUN, 0, 100), event("while", 1, 90), event("a", 10, 2), event("a", 50, 5), event("b", 70, 10)]
    times = kernel_times(profile({"/host:CPU": {"main": main, "pool": [event("end: a", 40, 1)]}}), {"a", "b"})
    assert times.seconds == pytest.approx({"a": 35e-9, "b": 10e-9})
    assert times.whole_run == pytest.approx(100e-9)


def test_the_slowest_and_the_fastest_runs_are_left_out():
    lengths = [500, 20, 10, 20]
    events = [each for k, n in enumerate(lengths) for each in (event(RUN, 1000 * k, n), event("a", 1000 * k, n / 2))]
    times = kernel_times(profile({"/host:CPU": {"main": events}}), {"a"})
    assert (times.seconds["a"], times.whole_run) == pytest.approx((10e-9, 20e-9))


def test_a_gpus_kernels_are_timed_on_the_device():
    stream = [event("loop_fusion_1", 10, 7, hlo_op="command_buffer"), event("sm90_gemm", 20, 30, hlo_op="call.2")]
    host = [event(RUN, 0, 100), event("call.2", 5, 1)]
    planes = {"/host:CPU": {"main": host}, "/device:GPU:0": {"Stream #1(Compute)": stream, "XLA Ops": stream}}
    times = kernel_times(profile(planes), {"loop_fusion.1", "call.2"})
    assert times.seconds == pytest.approx({"loop_fusion.1": 7e-9, "call.2": 30e-9})
