"""What the words after a flag stand for."""

from __future__ import annotations

import argparse
import ast
import os
from pathlib import Path
from typing import Any


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, as in --set fast_math=true")
    return name.replace("-", "_"), literal(value)


def literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
