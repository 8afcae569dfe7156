"""Python values to the bytes of a kernel's parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.base.errors import HloError
from explorer.simulator.kernel import DecodedKernel
from explorer.simulator.syntax import PtxVariable


def encode_arguments(kernel: DecodedKernel, arguments: Sequence[Any]) -> list[bytes]:
    parameters = kernel.function.parameters
    if len(arguments) != len(parameters):
        cause = f"{kernel.name} takes {len(parameters)} arguments, but got {len(arguments)}"
        raise HloError(cause, kernel.function.span)
    return [_encode(value, parameter, i) for i, (value, parameter) in enumerate(zip(arguments, parameters))]


def _encode(value: Any, parameter: PtxVariable, position: int) -> bytes:
    """A Python number takes the parameter's type. A NumPy scalar, or a struct as bytes, must have its size."""
    type, size = parameter.type, parameter.bytes
    declared = f".{type.name}" if parameter.length == 1 else f"{size} bytes"

    def mismatch(what: str) -> HloError:
        return HloError(f"argument {position} is {what}, but {parameter.name} is {declared}", parameter.span)

    if isinstance(value, np.generic):
        is_integer = value.dtype.kind in "iub"
        is_typed = parameter.length == 1 and (type.is_float or type.name[0] in "us")
        if value.nbytes != size or (is_typed and is_integer == type.is_float):
            raise mismatch(f"a NumPy {value.dtype.name}")
        return np.asarray(value).tobytes()
    if isinstance(value, bytes):
        if len(value) != size:
            raise mismatch(f"{len(value)} bytes")
        return value
    if isinstance(value, int) and not type.is_float:
        if not -(1 << 8 * size) // 2 <= value < 1 << 8 * size:
            raise mismatch(f"{value:,}")
        return (value % (1 << 8 * size)).to_bytes(size, "little")
    if isinstance(value, int | float) and (type.is_float or type.name in ("b32", "b64")):
        return np.array(value, type.element if type.is_float else f"f{size}").tobytes()
    raise mismatch(f"a {value.__class__.__name__}")
