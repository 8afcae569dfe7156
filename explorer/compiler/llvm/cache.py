"""Compiled code by the hash of what it was made from, in a folder of bounded size."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import struct
from functools import partial
from pathlib import Path

MOST_BYTES = 256 << 20
_STORES_PER_TRIM = 500
_DIGEST_BYTES = 32
_stores = 0


def folder() -> Path:
    """Raises OSError for a user who has no home folder."""
    if chosen := os.environ.get("HLO_EXPLORER_CACHE"):
        return Path(chosen)
    if caches := os.environ.get("XDG_CACHE_HOME"):
        return Path(caches, "hlo-explorer")
    if not os.path.isabs(home := os.path.expanduser("~")) or not os.path.isdir(home):
        raise FileNotFoundError(errno.ENOENT, "there is no home folder")
    return Path(home, ".cache", "hlo-explorer")


def fetch(key: str) -> tuple[bytes, ...] | None:
    """What was stored, unless it is missing or damaged."""
    try:
        path = folder() / f"{key}.code"
        content = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):  # the folder may be read-only
        os.utime(path)
    digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    if _digest(key, body) != digest:
        return None
    parts = []
    while body:
        end = 8 + struct.unpack_from("<Q", body)[0]
        parts.append(body[8:end])
        body = body[end:]
    return tuple(parts)


def store(key: str, parts: tuple[bytes, ...]) -> None:
    """A folder that cannot be written costs time, never a result."""
    global _stores
    body = b"".join(struct.pack("<Q", len(part)) + part for part in parts)
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        # Whoever reads it half written finds that the digest does not fit.
        with open(folder() / f"{key}.code", "wb", opener=partial(os.open, mode=0o600)) as file:
            file.write(_digest(key, body) + body)
        _stores += 1
        if _stores % _STORES_PER_TRIM == 20:  # not at once: a first answer should not wait for it
            trim()


def _digest(key: str, body: bytes) -> bytes:
    """With the key, so that a whole entry under another's name is damaged too."""
    return hashlib.sha256(key.encode() + body).digest()


def trim() -> None:
    """Delete the entries that were used longest ago, until the rest fit."""
    entries = sorted(((path.stat(), path) for path in folder().glob("*.code")), key=lambda entry: -entry[0].st_mtime)
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
