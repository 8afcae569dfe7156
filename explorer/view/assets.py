"""The viewer's scripts, which extension/ builds into static/."""

from __future__ import annotations

import hashlib
import re
from functools import cache
from pathlib import Path

from explorer.base.errors import HloError

# Those that the viewer asks its host for.
FETCHED = ("viewer.js", "layout-worker.js")
NOTICES = "third-party-notices.txt"
_FOLDER = Path(__file__).with_name("static")


def script(name: str) -> str:
    try:
        return (_FOLDER / name).read_text(encoding="utf-8")
    except FileNotFoundError:
        hint = "Installing the package builds it. In a checkout, run: uv sync --reinstall-package hlo-explorer"
        raise HloError(f"the viewer has not been built: {_FOLDER / name} is missing", hint=hint) from None


@cache
def build_id() -> str:
    return hashlib.sha256("".join(map(script, FETCHED)).encode()).hexdigest()[:16]


def libraries() -> list[str]:
    """Those that the scripts hold, as extension/notices.js heads them."""
    return re.findall(r"^== (.+) ==$", script(NOTICES), re.MULTILINE)
