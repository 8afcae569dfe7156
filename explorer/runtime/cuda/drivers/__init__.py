"""The devices: a GPU through PyCUDA or cuda-bindings, and the simulator."""

from __future__ import annotations

import importlib.util

from explorer.base.errors import HloError
from explorer.runtime.cuda.device import Device
from explorer.runtime.cuda.drivers.context import Driver
from explorer.runtime.cuda.drivers.gpu import GpuDevice
from explorer.runtime.cuda.drivers.libcuda import OFFER, Libcuda
from explorer.runtime.cuda.drivers.simulated import SimulatedDevice
from explorer.system.forking import new_lock

__all__ = ["SimulatedDevice", "open_device"]

_PACKAGES = {"pycuda": ("pycuda", "pycuda"), "cuda-bindings": ("cuda.bindings", "cuda")}
"""For each driver, in order of preference, its module and the extra that installs it."""
_devices: dict[str | None, Device] = {}
_opening = new_lock()


def open_device(driver: str | None = None) -> Device:
    """The first GPU that CUDA_VISIBLE_DEVICES lets through. Each driver's is opened once and shared."""
    if driver is not None and driver not in _PACKAGES:
        raise HloError(f"driver is {driver!r}, but must be " + " or ".join(map(repr, _PACKAGES)))
    with _opening:
        libcuda = Libcuda()  # each time, since it fails after a fork
        if driver not in _devices:
            _devices[driver] = _first_that_works([driver] if driver else list(_PACKAGES), libcuda)
        return _devices[driver]


def _first_that_works(candidates: list[str], libcuda: Libcuda) -> Device:
    failures = []
    for name in candidates:
        if name not in _devices and _is_installed(_PACKAGES[name][0]):
            try:
                _devices[name] = GpuDevice(_start(name, libcuda), libcuda)
            except Exception as error:  # A package built for another version of CUDA fails in ways of its own.
                failures.append(f"{name} cannot open the GPU: {error}")
        if name in _devices:
            return _devices[name]
    if failures:
        hint = "The driver is for CUDA {}.{}, and the package must be built for that or less.".format(*libcuda.version)
        raise HloError("; ".join(failures), hint=f"{hint} {OFFER}")
    cause = f"launching on the GPU needs {' or '.join(candidates)}, which is not installed"
    raise HloError(cause, hint=f"Install hlo-explorer[{_PACKAGES[candidates[-1]][1]}]. Without it, {OFFER}")


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _start(driver: str, libcuda: Libcuda) -> Driver:
    if driver == "pycuda":
        from explorer.runtime.cuda.drivers.with_pycuda import PyCudaDriver

        return PyCudaDriver()
    from explorer.runtime.cuda.drivers.with_bindings import BindingsDriver

    return BindingsDriver(libcuda)
