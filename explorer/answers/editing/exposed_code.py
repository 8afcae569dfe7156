"""A CPU kernel's LLVM IR, changed so that each of its arrays can lie right against a guard page."""

from __future__ import annotations

import ctypes
import re

import numpy as np

from explorer.base.dtypes import BY_NAME
from explorer.compiler.llvm.emit import PARALLEL
from explorer.hlo.shapes import ArrayShape
from explorer.runtime.cpu.memory import address_of

_TABLE = "explorer_stack_arrays"
_TYPES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"} | {
    f"i{n}": f"s{n}" for n in (8, 16, 32, 64)
}
_STACK_ARRAY = re.compile(
    rf"(?m)%([\w.$-]+) = alloca \[([0-9]+) x ({'|'.join(_TYPES)})\](?:, align [0-9]+)?(?= *(?:;|$))"
)
_ALIGNMENT = re.compile(r"\balign [0-9]+")
_MASKED_ALIGNMENT = re.compile(r"(call .*@llvm\.masked\.(?:load|store)\b.*ptr [^,]+), i32 [0-9]+,")
_KEEPS_ITS_ALIGNMENT = re.compile(r"^\s*@|\s(?:alloca|atomic|atomicrmw|cmpxchg)\s")

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


def _run_one_by_one(function: int, arguments: int, tasks: int) -> None:
    run = _Task(function)
    for task in range(tasks):
        run(arguments, task)


_one_by_one = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(_run_one_by_one)


class ExposedCode:
    """`text` assumes no alignment, and finds the arrays that it had on the stack at `addresses`.

    There is only one of each such array, so `imports` then has the tasks run one by one.
    """

    def __init__(self, text: str) -> None:
        self.stack_arrays: list[tuple[str, ArrayShape]] = []
        if "llvm.lifetime" not in text:  # those markers take only arrays on the stack
            text = _STACK_ARRAY.sub(self._from_the_table, text)
        self.addresses = np.zeros(len(self.stack_arrays), np.uint64)
        self.imports: dict[str, int] = {}
        if self.stack_arrays:
            text += f"\n@{_TABLE} = external global [{len(self.stack_arrays)} x ptr]\n"
            self.imports[_TABLE] = address_of(self.addresses)
            self.imports[PARALLEL] = ctypes.cast(_one_by_one, ctypes.c_void_p).value or 0
        self.text = "\n".join(map(_unaligned, text.split("\n")))

    def _from_the_table(self, found: re.Match[str]) -> str:
        name, count, element = found.groups()
        self.stack_arrays.append((name, ArrayShape(BY_NAME[_TYPES[element]], (int(count),))))
        return f"%{name} = load ptr, ptr getelementptr (ptr, ptr @{_TABLE}, i64 {len(self.stack_arrays) - 1})"


def _unaligned(line: str) -> str:
    if _KEEPS_ITS_ALIGNMENT.search(line):
        return line
    return _MASKED_ALIGNMENT.sub(r"\1, i32 1,", _ALIGNMENT.sub("align 1", line))
