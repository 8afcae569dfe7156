"""Runs HLO text on XLA:CPU in this process, for tests and benchmarks. Text that is not valid can abort it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from explorer.base.arrays import Value, arrays_of
from explorer.xla import jaxlib_api

_DONATIONS = re.compile(r",\s*(?:input_output_alias|buffer_donor)\s*=\s*\{(?:[^{}]|\{[^{}]*\})*\}")


class PeerProgram:
    """A module that XLA has compiled. It is called like one of ours, so it uses up no argument."""

    def __init__(self, text: str) -> None:
        from jax._src.lib import xla_client  # here, so that tests without jax can import this file

        module = jaxlib_api.parse_hlo(_DONATIONS.sub("", text, count=2))
        self._shape = xla_client.XlaComputation(module.as_serialized_hlo_module_proto()).program_shape().result_shape()
        self._executable = compile_for("cpu", module)

    def __call__(self, *arguments: Value) -> Value:
        return _nested(self._shape, iter(self.bind(*arguments)()))

    def bind(self, *arguments: Value) -> Callable[[], list[Any]]:
        """For timing: the arguments go to the device now, and each call only runs and waits for its new results."""
        buffers = put_on("cpu", arrays_of(arguments))
        return lambda: jaxlib_api.execute(self._executable, buffers)


def compile_hlo(text: str) -> PeerProgram:
    return PeerProgram(text)


def compile_for(platform: str, module: Any) -> Any:
    """An executable for a parsed module. It takes and returns the arrays of tuples one by one."""
    return jaxlib_api.compile_stablehlo(platform, jaxlib_api.hlo_to_stablehlo(module), {})


def put_on(platform: str, arrays: Iterable[Any]) -> list[Any]:
    jax = jaxlib_api.jax()
    with jax.enable_x64(True):
        return [jax.device_put(array, jax.devices(platform)[0]).block_until_ready() for array in arrays]


def _nested(shape: Any, results: Iterator[Any]) -> Value:
    if shape.is_tuple():
        return tuple(_nested(part, results) for part in shape.tuple_shapes())
    return np.array(next(results))
