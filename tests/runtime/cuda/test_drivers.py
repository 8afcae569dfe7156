import numpy as np
import pytest

from explorer import HloError
from explorer.runtime.cuda.device import KernelCall
from explorer.runtime.cuda.drivers import SimulatedDevice, libcuda, open_device
from explorer.simulator import Settings, SimulationError
from tests.runtime.cuda import scenarios
from tests.runtime.cuda.programs import PTX
from tests.runtime.cuda.stand_in import DRIVERS, run_on_stand_in


@pytest.mark.parametrize("scenario", scenarios.UNTIMED)
def test_the_simulated_device(scenario):
    device = SimulatedDevice()
    scenario(device)
    assert device.memory.used == 0


def test_the_simulated_device_adds_up_counters_and_gives_no_times():
    device = SimulatedDevice()
    kernel, x = device.load_module(PTX)["divide"], device.allocate(4096, "x.1")
    device.launch(KernelCall(kernel, 8, 128, [np.int32(1024), x, np.float32(2)]))
    assert (device.profiles["divide"].total.sectors, device.profiles["divide"].sampled) == (256, False)
    device.settings = Settings(sample_blocks=2)
    device.launch(KernelCall(kernel, 8, 128, [np.int32(1024), x, np.float32(2)]))
    profile = device.profiles["divide"]
    assert (profile.total.sectors, profile.sampled, profile.launches) == (320, True, 2)
    with pytest.raises(SimulationError, match=r"offset 4,096 of x\.1"):
        device.launch(KernelCall(kernel, 2, 1024, [np.int32(1025), x, np.float32(2)]))
    with pytest.raises(HloError, match="no times"):
        device.record_event()


@pytest.mark.parametrize("driver", DRIVERS)
def test_each_package_on_the_stand_in(driver):
    code = """
        import gc, weakref
        from explorer.runtime.cuda.drivers import open_device
        from tests.runtime.cuda import scenarios

        weakref.finalize(gc, lambda: device.free(left_over))  # Runs at exit, after the device has closed.
        device = open_device()
        assert device is open_device(driver)
        assert (device.name, device.capability, device.peak_bandwidth) == ("Stand-in GPU", (9, 0), 3.35232e12)
        for scenario in scenarios.ALL:
            scenario(device)
        gc.collect()
        device.synchronise()
        assert not stand_in.contexts() and stand_in.retained == 1
        assert len(stand_in.memory.regions) == 1  # What flush_l2 writes to.
        print(sorted(handle.kind for handle in stand_in.objects.values()), stand_in.calls["cuGraphLaunch"])
        left_over = device.allocate(8)
    """
    graph_launches = 14 if driver == "cuda-bindings" else 0
    assert run_on_stand_in(code, driver) == f"{['event'] * 2 + ['stream']} {graph_launches}\n"


@pytest.mark.parametrize("driver", DRIVERS)
def test_mishaps_on_the_stand_in(driver):
    run_on_stand_in("from tests.runtime.cuda import mishaps; [each(stand_in) for each in mishaps.ALL]", driver)


def test_a_pycuda_that_cannot_start_gives_way(tmp_path):
    (tmp_path / "pycuda.py").write_text("raise ImportError('libcurand.so.10: cannot open shared object file')")
    code = f"""
        import pytest
        from explorer import HloError
        from explorer.runtime.cuda.drivers import open_device
        del sys.modules["pycuda"]
        sys.path.insert(0, {str(tmp_path)!r})
        assert open_device() is open_device("cuda-bindings")
        with pytest.raises(HloError, match="(?s)libcurand.*driver is for CUDA 13.0"):
            open_device("pycuda")
    """
    run_on_stand_in(code)


def test_old_drivers():
    code = """
        import os, pytest
        from explorer import HloError
        from explorer.runtime.cuda.drivers import open_device
        from tests.runtime.cuda import scenarios
        scenarios.recording_and_replay(open_device())
        scenarios.timing(open_device())
        os.environ["STAND_IN_VERSION"] = "12000"
        with pytest.raises(HloError, match="for CUDA 12.0, but the PTX needs 12.1"):
            open_device()
    """
    run_on_stand_in(code, environment={"STAND_IN_VERSION": "12010"})


def test_pycuda_is_preferred():
    code = "from explorer.runtime.cuda.drivers import open_device; print(open_device() is open_device('pycuda'))"
    assert run_on_stand_in(code, driver=None) == "True\n"


REFUSAL = """
    from explorer import HloError
    from explorer.runtime.cuda.drivers import open_device
    try:
        open_device("pycuda")
    except HloError as error:
        print(error)
"""


def test_no_gpu():
    message = run_on_stand_in(REFUSAL, environment={"CUDA_VISIBLE_DEVICES": ""})
    assert "finds no GPU" in message and 'target="sim"' in message


def test_no_package():
    message = run_on_stand_in(REFUSAL)
    assert "needs pycuda" in message and "hlo-explorer[pycuda]" in message and 'target="sim"' in message


def test_no_driver(monkeypatch, tmp_path):
    monkeypatch.setattr(libcuda, "_NAME", str(tmp_path / "libcuda.so.1"))
    with pytest.raises(HloError, match=r'(?s)no NVIDIA driver.*target="sim"'):
        open_device()
    with pytest.raises(HloError, match="must be 'pycuda' or 'cuda-bindings'"):
        open_device("opencl")
