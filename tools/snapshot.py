"""Shows that a change keeps behaviour: the generated code, the answers and the viewer's documents for each workload.

    python tools/snapshot.py take before     # then make the change
    python tools/snapshot.py take after
    python tools/snapshot.py compare before after

It uses only documented names, so it also runs against another checkout, through PYTHONPATH. Measured times are
left out. Take both snapshots on one machine, since the code for `cpu` depends on the processor.
"""

import argparse
import base64
import dataclasses
import difflib
import gzip
import hashlib
import itertools
import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import explorer

WORKLOADS = Path(__file__).parents[1] / "benchmarks" / "workloads"
COMPILERS = {"ours": {"target": ["cpu", "cuda:sm_90"]}, "xla": {"compiler": "xla"}}
MEASURED = {"seconds", "took", "date", "median", "low", "high", "share_of_peak", "bound", "time"}


def code(trace):
    for stage in trace.stages:
        yield f"{stage.name} {stage.target or ''}", partial(linked_lines, stage)


def linked_lines(stage):
    return [f"{line}  <- {' '.join(sorted(stage.origins(n)))}" for n, line in enumerate(stage.text.splitlines(), 1)]


def answers(trace):
    """Those that need no run."""
    kernels = trace.kernels
    yield "kernels", lambda: [[k.name, k.origins, k.flops, k.bytes, k.launches, k.total] for k in kernels]
    for name in ("decisions", "unfused", "launches", "memory", "find"):
        yield name, getattr(trace, name)
    yield "passes", partial(trace.passes, unchanged=True)
    yield "fused ops", partial(trace.find, stage="fusion")
    yield "diffs", lambda: [trace.diff(step["stage"]) for step in trace.passes()[:6]]
    for op in last_ops(trace):
        yield f"neighbours {op.name}", partial(trace.neighbours, op.name, 2)
        yield f"history {op.name}", partial(trace.history, op.name)
        yield (
            f"reads {op.name}",
            partial(trace.reads, op.name, [0] * len(re.findall(r"[\[,]\d", op.shape.split("]")[0]))),
        )
    for kernel in kernels[:1]:
        for name in ("passes", "remarks", "kernel_code"):
            yield f"{name} {kernel.name}", partial(getattr(trace, name), kernel.name)
    for options in ({"fusion": False}, {"xla_disable_hlo_passes": "fusion"}):
        yield f"what if {options}", lambda options=options: compared(trace, trace.what_if(**options))


def last_ops(trace):
    entry = trace.module.entry.name
    return [op for op in trace.find() if op.computation == entry and op.op not in ("parameter", "tuple")][-4:]


def compared(a, b):
    found = explorer.compare(a, b)
    return [found.stages, found.kernels(), found.memory(), found.diff(), found.not_compared()]


def runs(trace):
    yield "value", partial(trace.value, last_ops(trace)[-1].name)
    for name in ("first_nan", "errors", "first_departure"):
        yield name, getattr(trace, name)
    yield "profile", lambda: profiled(trace.profile())


def profiled(profile):
    kernels = sorted(profile["kernels"], key=lambda kernel: kernel["name"])
    return [list(profile), profile["method"], [[k["name"], k["flops"], k["bytes"]] for k in kernels]]


def view(trace):
    """What a report and a saved trace hold."""
    with tempfile.TemporaryDirectory() as folder:
        trace.save(report := Path(folder, "report.html"))
        trace.save(saved := Path(folder, "trace.json"))
        page, stored = report.read_text(encoding="utf-8"), json.loads(saved.read_text(encoding="utf-8"))
    yield "saved trace", lambda: stored
    for key, entry in json.loads(re.search(r'id="documents">(.*?)</script>', page)[1]).items():
        if "." not in key.partition("/")[0]:  # a script
            yield key, partial(unpacked, entry)


def unpacked(entry):
    return json.loads(gzip.decompress(base64.b64decode(entry["data"]))) if "data" in entry else entry


PARTS = {part.__name__: part for part in (code, answers, view, runs)}


def plain(value):
    if dataclasses.is_dataclass(value) and not isinstance(value, dict):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(key): "measured" if key in MEASURED else plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(part) for part in (sorted(value) if isinstance(value, set | frozenset) else value)]
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)} {hashlib.sha256(value.tobytes()).hexdigest()}"
    return value if isinstance(value, str | int | float | None) else str(value)


def outcome(ask):
    try:
        return plain(ask())
    except explorer.HloError as error:
        return {"refused": str(error)}


def take(folder, names, parts):
    folder.mkdir(parents=True, exist_ok=True)
    for part, name, compiler in itertools.product(parts, names, COMPILERS):
        trace = explorer.explore(WORKLOADS / f"{name}.hlo", **COMPILERS[compiler])
        found = {key: outcome(ask) for key, ask in PARTS[part](trace)}
        (folder / f"{name}.{compiler}.{part}.json").write_text(json.dumps(found, indent=1, sort_keys=True))


def compare(before, after):
    """Each file of `after` against that of `before`."""
    files, differing = sorted(after.glob("*.json")), 0
    for file in files:
        old, new = (json.loads((folder / file.name).read_text()) for folder in (before, after))
        for key in sorted(old.keys() | new.keys()):
            if json.dumps(old.get(key)) != json.dumps(new.get(key)):
                sides = [json.dumps(side.get(key), indent=1).splitlines() for side in (old, new)]
                differing += 1
                first = next(n for n, (a, b) in enumerate(itertools.zip_longest(*sides)) if a != b)
                lines = difflib.unified_diff(*(side[max(0, first - 2) : first + 8] for side in sides), lineterm="")
                print(f"{file.stem}: {key}", *(line[:200] for line in itertools.islice(lines, 3, None)), sep="\n")
    print(f"{len(files)} files compared, {differing} entries differ")
    return differing or not files


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    taking, comparing = commands.add_parser("take"), commands.add_parser("compare")
    taking.add_argument("folder", type=Path)
    taking.add_argument("--only", nargs="+", default=sorted(path.stem for path in WORKLOADS.glob("*.hlo")))
    taking.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    comparing.add_argument("before", type=Path)
    comparing.add_argument("after", type=Path)
    given = parser.parse_args()
    if given.command == "take":
        take(given.folder, given.only, given.parts)
    else:
        sys.exit(bool(compare(given.before, given.after)))
