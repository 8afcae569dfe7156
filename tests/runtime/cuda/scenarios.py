"""What every device must do. They run on the simulator, on the stand-in driver, and on a GPU where there is one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from explorer import HloError
from explorer.runtime.cuda.device import KernelCall
from tests.runtime.cuda.programs import PTX

X = np.arange(64, dtype=np.float32)


def fetch(device, address):
    result = np.empty(64, np.float32)
    device.copy_to_host(result, address)
    return result


def a_sequence_of_kernels(device):
    kernels, x, y = device.load_module(PTX), device.allocate(256), device.allocate(256)
    assert list(kernels) == ["divide", "reverse"]
    device.copy_to_device(x, np.repeat(X, 2).astype(">f4")[::2])
    device.launch(KernelCall(kernels["divide"], (np.int64(3), 1), 24, [np.int32(64), x, np.float32(2)]))
    device.copy_on_device(y, x, 256)
    device.launch(KernelCall(kernels["reverse"], 1, (64, 1, 1), [y], shared=50_000))
    device.fill(x, 0, 128)
    device.synchronise()
    assert (fetch(device, y) == X[::-1] / 2).all()
    assert (fetch(device, x) == X / 2 * (X >= 32)).all()
    for address in (x, y, device.allocate(0)):
        device.free(address)


def recording_and_replay(device):
    kernels, x = device.load_module(PTX), device.allocate(256)
    device.copy_to_device(x, X)
    replay = device.record(
        [
            KernelCall(kernels["divide"], 2, 32, [np.int32(64), x, np.float32(2)]),
            KernelCall(kernels["reverse"], 1, 64, [x]),
        ]
    )
    assert (fetch(device, x) == X).all()
    kernels = None  # A recording keeps its kernels loaded.
    device.synchronise()
    for _ in range(3):
        replay()
    assert (fetch(device, x) == X[::-1] / 8).all()
    device.free(x)


def calls_from_several_threads(device):
    kernel = device.load_module(PTX)["divide"]

    def divided(divisor):
        x = device.allocate(256)
        device.copy_to_device(x, X)
        device.record([KernelCall(kernel, 1, 64, [np.int32(64), x, divisor])])()
        result = fetch(device, x)
        device.free(x)
        return result

    divisors = np.arange(1, 9, dtype=np.float32)
    with ThreadPoolExecutor(4) as pool:
        assert (np.array(list(pool.map(divided, divisors))) == X / divisors[:, None]).all()


def mistakes_leave_it_usable(device):
    kernel, x = device.load_module(PTX)["reverse"], device.allocate(256)
    mistakes = [
        lambda: device.allocate(1 << 50),
        lambda: device.free(x + 8),
        lambda: device.copy_to_host(np.empty(128, np.float32)[::2], x),
        lambda: device.launch(KernelCall(kernel, 0, 64, [x])),
        lambda: device.launch(KernelCall(kernel, 1, (64, 32), [x])),
        lambda: device.launch(KernelCall(kernel, 1, 64, [x, x])),
        lambda: device.launch(KernelCall(kernel, 1, 64, [1.5])),
        lambda: device.launch(KernelCall(kernel, 1, 64, [x], shared=1 << 20)),
        lambda: device.record([KernelCall(kernel, 1, (64, 32), [x])])(),
    ]
    for mistake in mistakes:
        with pytest.raises(HloError):
            mistake()
    with pytest.raises(HloError, match="frobnicate"):
        device.load_module(PTX.replace("div.rn", "frobnicate"))
    device.free(x)
    a_sequence_of_kernels(device)


def timing(device):
    kernel, x = device.load_module(PTX)["reverse"], device.allocate(256)
    device.copy_to_device(x, X)
    replay = device.record([KernelCall(kernel, 1, 64, [x])])
    for _ in range(3):
        device.flush_l2()
        start = device.record_event()
        replay()
        assert device.seconds_between(start, device.record_event()) > 0
    assert (fetch(device, x) == X[::-1]).all()
    device.free(x)


UNTIMED = (a_sequence_of_kernels, recording_and_replay, calls_from_several_threads, mistakes_leave_it_usable)
ALL = (*UNTIMED, timing)
