"""Runs HLO text on XLA:CPU in this process, for tests and benchmarks. Text that is not valid can abort it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from explorer.base.arrays import Value, arrays_of
from explorer.xla import jaxlib_api

_DONATIONS = re.compile(r",\s*(?:input_output_alias|buffer_donor)\s*=\s*\{(?:[^{}]|\{[^{}]*\})*\}")


class PeerProgram:
    """A module that XLA has compiled. It is called like one of ours, so it uses up no argument."""

    def __init__(self, text: str) -> None:
        module = jaxlib_api.parse_hlo(_DONATIONS.sub("", text, count=2))
        self._nesting = jaxlib_api.result_nesting(module)
        self._executable = jaxlib_api.compile_for("cpu", module)

    def __call__(self, *arguments: Value) -> Value:
        return _nested(self._nesting, iter(self.bind(*arguments)()))

    def bind(self, *arguments: Value) -> Callable[[], list[Any]]:
        """For timing: the arguments go to the device now, and each call only runs and waits for its new results."""
        buffers = jaxlib_api.put_on("cpu", arrays_of(arguments))
        return lambda: jaxlib_api.execute(self._executable, buffers)


def compile_hlo(text: str) -> PeerProgram:
    return PeerProgram(text)


def _nested(nesting: Any, results: Iterator[Any]) -> Value:
    return np.array(next(results)) if nesting is None else tuple(_nested(part, results) for part in nesting)
