"""Where, when and with what a trace was made."""

from __future__ import annotations

import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib import metadata

from explorer.system.processor import processor_name, usable_cores

_PACKAGES = ("hlo-explorer", "llvmlite", "numpy")


@dataclass(frozen=True)
class Circumstances:
    date: str
    machine: str  # its kind, not its name
    versions: dict[str, str]
    options: dict[str, str]  # those that differ from their defaults

    @classmethod
    def here(cls, options: Mapping[str, str], with_jax: bool) -> Circumstances:
        machine = f"{platform.system()} {platform.machine()}, {processor_name()}, {usable_cores()} cores"
        packages = (*_PACKAGES, *(("jax", "jaxlib") if with_jax else ()))
        versions = {"python": sys.version.split()[0], **{name: _version(name) for name in packages}}
        return cls(datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"), machine, versions, dict(options))


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run from a folder
        return "unknown"
