"""This machine's processor, and object code made callable in this process."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from explorer.base.dtypes import F16
from explorer.base.errors import HloError
from explorer.compiler.loops.machine import Machine
from explorer.system.ffi import llvm_binding
from explorer.system.forking import new_lock

_lock = new_lock()
_serials = itertools.count()
_LIBRARIES_PER_LINKER = 32


@cache
def host_machine() -> Machine:
    llvm = llvm_binding()
    triple, name, features = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    is_x86, is_wide = triple.startswith("x86"), bool(features.get("avx512bw"))
    return Machine(
        triple,
        name,
        features.flatten(),
        vector_bytes=64 if is_wide else 32 if features.get("avx2") else 16,
        vector_registers=16 if is_x86 and not is_wide else 32,
        native_floats=frozenset([F16] if features.get("f16c") or not is_x86 else []),
    )


def why_foreign(machine: Machine) -> HloError | None:
    """What keeps this machine from running code that was made for that one."""
    host = host_machine()
    hint = 'Its code can be explored here. To run the program, use target="cpu".'
    if machine.triple != host.triple:
        theirs, ours = (each.triple.partition("-")[0] for each in (machine, host))
        return HloError(f"code for {theirs} cannot run on this machine, which is {ours}", hint=hint)
    has = host.features.split(",")
    if lacking := [name[1:] for name in machine.features.split(",") if name.startswith("+") and name not in has]:
        return HloError(f"this machine's processor lacks {', '.join(lacking)}, so the code cannot run", hint=hint)
    return None


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """A linker keeps some memory for each library that it has ever had, until the last one is dropped."""
    llvm = llvm_binding()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink keeps an object's sections together, as the small code model needs, and reports faults without aborting.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


class Library:
    """Linked object code, which lives as long as this does. `addresses` has those of the exported symbols."""

    def __init__(self, objects: Iterable[bytes], imports: Mapping[str, int], exports: Sequence[str]) -> None:
        builder = llvm_binding().JITLibraryBuilder().add_current_process()
        for code in objects:
            builder.add_object_img(code)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        try:
            with _lock:
                serial = next(_serials)
                tracker = builder.link(_linker(serial // _LIBRARIES_PER_LINKER), f"library{serial}")
        except RuntimeError as error:
            raise HloError(f"the compiled code cannot be linked: {error}") from None
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        self._tracker = tracker  # dropping it unloads the code, and it keeps its linker alive
