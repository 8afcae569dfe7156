"""XLA's own options, as a user gives them."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from explorer.base.errors import HloError, did_you_mean
from explorer.system.scratch import Scratch
from explorer.xla import jaxlib_api

XlaOptions = Mapping[str, bool | int | float | str]
"""By their names, which start with xla_."""
Compile = Callable[[XlaOptions], Any]
_PASS_LISTS = ("xla_disable_hlo_passes", "xla_enable_hlo_passes_only")
_UNKNOWN = re.compile(r"No such compile option: '(\w+)'")
_BAD_VALUE = re.compile(r"While setting option .*")
_PASS_FILE = re.compile(r"\.[0-9]{4}\.(.+)\.after_(.+?)(?:\.before_(.+))?\.txt")


class OptionError(HloError):
    """The fault is the call's and not the program's, so there is nothing to show."""


def parse(given: Mapping[str, object]) -> XlaOptions:
    options = {}
    for name, value in given.items():
        if name == "xla_dump_to":
            hint = "To keep a dump, pass the option to jax.jit(f).lower(*args).compile, and explore that folder."
            raise OptionError("explore chooses xla_dump_to itself", hint=hint)
        if isinstance(value, list | tuple | set) and all(isinstance(part, str) for part in value):
            value = ",".join(value)
        if not isinstance(value, bool | int | float | str):
            raise OptionError(f"{name} must be True, False, a number, a string or a list of strings, not {value!r}")
        if name == "xla_cpu_max_isa" and (value := str(value).upper()) not in isas():
            raise OptionError(f"xla_cpu_max_isa must be one of {', '.join(isas())}, not {given[name]!r}")
        options[name] = ",".join(_names(value)) if name in _PASS_LISTS else value
    return options


def isas() -> tuple[str, ...]:
    """What `xla_cpu_max_isa` takes for this machine's family of processors."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        return "SSE4_2", "AVX", "AVX2", "AVX512", "AVX512_VNNI", "AVX512_BF16", "AMX", "AMX_FP16"
    return "NEON", "SVE", "SVE2"


def _names(value: Any) -> list[str]:
    return [name.strip() for name in str(value).split(",") if name.strip()]


def dumping_to(folder: str) -> XlaOptions:
    return {
        "xla_dump_to": folder,
        "xla_dump_hlo_as_text": True,
        "xla_dump_hlo_module_re": ".*",
        "xla_dump_hlo_pass_re": ".*",
        "xla_dump_emitter_re": "llvm|ptx|triton-fusion",  # second_compile.py says why not mlir-fusion
    }


def explained(error: HloError) -> HloError:
    """XLA's refusal, as an OptionError if it is about an option."""
    if unknown := _UNKNOWN.search(error.cause):
        return OptionError(f"XLA has no option {unknown[1]}", hint=did_you_mean(unknown[1], _known_options()))
    if bad := _BAD_VALUE.search(error.cause):
        return OptionError(f"XLA refuses an option. {bad[0]}")
    return error


@cache
def _known_options() -> list[str]:
    """XLA lists them only as it ends a process."""
    command = [sys.executable, "-P", "-c", jaxlib_api.READ_FLAGS]
    usage = subprocess.run(command, env={**os.environ, "XLA_FLAGS": "--help"}, capture_output=True, check=False)
    return re.findall(r"--(xla_\w+)=", (usage.stdout + usage.stderr).decode(errors="replace"))


def check_pass_names(options: XlaOptions, compile_trifle: Compile, compile_program: Compile) -> None:
    """XLA passes over a name that it does not know. The names that it has show in the file names of a dump."""
    wanted = [name for option in _PASS_LISTS for name in _names(options.get(option, ""))]
    others = {name: value for name, value in options.items() if name not in _PASS_LISTS and "_dump_" not in name}
    known: set[str] = set()
    # ".+" dumps after every pass, and ".*" after those that change something. A few passes depend on the program.
    for compile, passes in ((compile_trifle, ".+"), (compile_program, ".*")):
        if _missing(wanted, known):
            with Scratch() as folder:
                compile({**others, "xla_dump_to": folder, "xla_dump_hlo_pass_re": passes})
                files = filter(None, map(_PASS_FILE.search, os.listdir(folder)))
                known.update(name for file in files for name in file.groups() if name)
    if missing := _missing(wanted, known):
        raise OptionError(f"XLA runs no pass {missing[0]} for this target", hint=did_you_mean(missing[0], known))


def _missing(wanted: Iterable[str], known: set[str]) -> list[str]:
    return [name for name in wanted if re.sub(r"[ /\\\[\]]", "_", name) not in known]
