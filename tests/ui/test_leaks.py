"""Marked values are planted in arguments, constants, neighbouring source and paths, and no export may hold one."""

import base64
import gzip
import json
import re
import struct

import ml_dtypes
import numpy as np
import pytest

import explorer
from explorer.ui import assets, stored

jax = pytest.importorskip("jax")
jnp = jax.numpy

NUMBER = re.compile(r"(?<![\w.])[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|(?<=%c)[0-9]+")
BYTES = re.compile(r"(?:\b[0-9]{1,3}, ?){3,}[0-9]{1,3}\b")


def marked(shape, dtype="float32", seed=0):
    """No code has these numbers by chance."""
    random = np.random.default_rng([seed, *np.atleast_1d(shape)])
    if np.issubdtype(dtype, np.integer):
        return random.integers(2**28, 2**30, shape).astype(dtype)
    return random.uniform(1100, 1900, shape).astype(dtype)


def strings(part):
    if isinstance(part, dict | list):
        return [text for each in (part.values() if isinstance(part, dict) else part) for text in strings(each)]
    return [str(part)]


def report(trace, folder, **keywords):
    trace.save(folder / "report.html", **keywords)
    return unpacked(folder / "report.html")


def unpacked(path):
    packed = json.loads(re.search(r'id="documents">(.*?)</script>', path.read_text(), re.S)[1])
    documents = {
        key: entry.get("error") or json.loads(gzip.decompress(base64.b64decode(entry["data"])))
        for key, entry in packed.items()
        if key not in (*assets.FETCHED, assets.NOTICES)
    }
    return "\n".join(strings(documents))


def output(trace):
    bundle = trace._repr_mimebundle_()
    lines = gzip.decompress(base64.b64decode(bundle[stored.MIME].pop("documents"))).splitlines()
    images = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]*)', bundle["text/html"])]
    return "\n".join(strings([bundle, images, *map(json.loads, lines)]))


def saved(trace, folder, **keywords):
    trace.save(folder / "trace.json", **keywords)
    return "\n".join(strings(json.loads((folder / "trace.json").read_text())))


def exports(trace, folder):
    first = "\n".join(strings(stored.provisional(trace._documents)))
    return "\n".join([report(trace, folder), output(trace), first, saved(trace, folder)])


def bytes_in(text):
    """All that could be bytes: hexadecimal and whole numbers in both orders, lists of bytes, and escaped strings."""
    runs = [bytes.fromhex(run.zfill(len(run) + len(run) % 2)) for run in re.findall(r"0[xfFdD]([0-9A-Fa-f]{7,})", text)]
    for number in map(int, re.findall(r"-?\b[0-9]{8,19}\b", text)):
        runs.append((number % 2**64).to_bytes(8, "little"))
    runs += [run[::-1] for run in runs]
    runs += [bytes(int(n) % 256 for n in run.split(",")) for run in BYTES.findall(text)]
    for quoted in re.findall(r'\bc"([^"\n]*)', text):
        runs.append(re.sub(rb"\\([0-9A-F]{2})", lambda x: bytes([int(x[1], 16)]), quoted.encode()))
    for quoted in re.findall(r'\.asci[iz]\s+"(.*)', text):
        runs.append(re.sub(rb"\\([0-3][0-7]{2})", lambda x: bytes([int(x[1], 8)]), quoted.encode()))
    return b"|".join(dict.fromkeys(runs))


def found(array, text):
    """The elements that stand in the text, in any spelling and with either sign. Short types count in pairs."""
    decimals = np.array([float(each) for each in set(NUMBER.findall(text)) if len(each) < 30 and "." in each or len(each) > 8])
    raw, flat = bytes_in(text), np.ravel(array)[:300]
    if flat.itemsize < 4:
        step = 4 // flat.itemsize
        spelt = [", ".join(f"{float(x):.5g}" for x in flat[k : k + 3]) for k in range(len(flat) - 2)]
        return [k for k, words in enumerate(spelt) if words in text or (k + step <= len(flat) and flat[k : k + step].tobytes() in raw)]
    with np.errstate(all="ignore"):
        rounded = set(decimals.astype(flat.dtype).tolist())
    return [
        x.item()
        for x in flat
        if x.item() in rounded or any(y.tobytes() in raw or struct.pack("d", y) in raw for y in (x, -x))
    ]


def lines_with(array, text):
    return [line[:200] for line in dict.fromkeys(text.splitlines()) if re.search("[0-9]", line) and found(array, line)][:8]
