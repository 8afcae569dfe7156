"""Builds the files that XLA's profiler writes for a GPU or a TPU. Times are microseconds.

step = [Op("fusion.1", 30), Op("custom-call.2", 50, kernel="sm90_gemm"), Op("all-reduce.3", 20, at=60, stream=1)]
runs = [Run("jit_step", step, at=200 * k, device=d, step=k) for k in range(3) for d in range(2)]
gpu(runs, hlo={1: proto}).write(tmp_path / "a.xplane.pb")  # or a.trace.json.gz, by the suffix
tpu([Run("jit_f", [Op("while.1", 50, inside=[Op("fusion", 20)] * 2)])]).write_session(tmp_path)
"""

import gzip
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from explorer.xla.profiles.schema import MESSAGES

DATE = 1_790_000_000 * 10**9
A100 = {
    "device_vendor": "Nvidia",
    "gpu_device_name": "NVIDIA A100-SXM4-80GB",
    "core_count": 108,
    "memory_bandwidth": 2_039_040_000_000,
    "memory_size": 85_000_000_000,
    "compute_cap_major": 8,
    "compute_cap_minor": 0,
}
V6E = {
    "device_type_string": "TPU v6 Lite",
    "peak_teraflops_per_second": 918.0,
    "peak_hbm_bw_gigabytes_per_second": 1638.0,
}
_NOT_IN_JSON = {"program_id", "flops", "_p", "_c", "_r"}


class Op(NamedTuple):
    name: str  # empty for a GPU's kernel that names no op
    duration: float
    at: float | None = None  # after the start of the run or the enclosing op. By default it follows the op before
    kernel: str = ""  # by default XLA's name for it, or NCCL's for a collective
    stream: int = 0
    scope: str = ""
    source: str = ""  # which only a TPU records
    opcode: str = ""  # by default "fusion" if the name has that word, and otherwise the name without its number
    inside: Sequence["Op"] = ()  # a loop's body. On a GPU only those are recorded
    stats: dict | None = None
    text: str = ""  # the instruction, which only a TPU records


class Run(NamedTuple):
    module: str  # empty for work outside any program
    ops: Sequence[Op]
    at: float = 0
    device: int = 0
    id: int = 1
    step: int | None = None  # of the StepTraceAnnotation "train" in which the host issued it


class Event(NamedTuple):
    name: str
    start: float
    duration: float
    stats: dict | None = None
    shared: dict | None = None  # the stats of all events of this name
    display_name: str = ""


@dataclass
class Profile:
    planes: dict = field(default_factory=dict)  # the events of each line of each plane, by their names
    stats: dict = field(default_factory=dict)  # of each plane
    hlo: dict = field(default_factory=dict)  # HloProtos, by "name(id)"
    date: int | None = DATE  # of the time 0, in nanoseconds
    warnings: Sequence[str] = ()

    def add(self, plane, line, *events):
        self.planes.setdefault(plane, {}).setdefault(line, []).extend(events)
        return self

    def write(self, path):
        """As an XSpace or as JSON, and gzipped or not, by the name."""
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = self.json() if ".json" in path.name else self.xspace()
        path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
        return path

    def write_session(self, folder, host="host", session="2026_09_21_14_13_20"):
        """Both files, where jax.profiler.trace(folder) puts them."""
        for suffix in ("xplane.pb", "trace.json.gz"):
            self.write(Path(folder, "plugins", "profile", session, f"{host}.{suffix}"))
        return Path(folder)

    def xspace(self):
        space = MESSAGES["XSpace"](warnings=[each.encode() for each in self.warnings])
        modules = _PlaneWriter(space, "/host:metadata", {})
        for name, proto in self.hlo.items():
            modules.metadata(Event(name, 0, 0, shared={"Hlo Proto": proto}))
        for name, lines in self.planes.items():
            writer = _PlaneWriter(space, name, self.stats.get(name, {}))
            for line, events in lines.items():
                writer.line(line, events)
        if self.date:
            ends = (e.start + e.duration for lines in self.planes.values() for each in lines.values() for e in each)
            stop = self.date + round(1000 * max(ends, default=0))
            _PlaneWriter(space, "Task Environment", {"profile_start_time": self.date, "profile_stop_time": stop})
        return space.SerializeToString()

    def json(self):
        rows = []
        for pid, (name, lines) in enumerate(self.planes.items(), 1):
            rows.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}})
            for tid, (line, events) in enumerate(lines.items(), 1):
                rows.append({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": line}})
                rows += [_json_event(pid, tid, event) for event in events if line != "Async XLA Ops"]
        whole = {"displayTimeUnit": "ns", "metadata": {"highres-ticks": True}, "traceEvents": [*rows, {}]}
        return json.dumps(whole, separators=(",", ":")).encode()


def _json_event(pid, tid, event):
    stats = (event.shared or {}) | (event.stats or {}) | ({"long_name": event.name} if event.display_name else {})
    arguments = {name: str(value) for name, value in stats.items() if name not in _NOT_IN_JSON}
    name = event.display_name or event.name
    return {
        "ph": "X",
        "pid": pid,
        "tid": tid,
        "ts": event.start,
        "dur": event.duration,
        "name": name,
        "args": arguments,
    }


class _PlaneWriter:
    def __init__(self, space, name, stats):
        self.plane, self.stat_ids, self.event_ids, self.written = space.planes.add(name=name.encode()), {}, {}, {}
        self.plane.stats.extend(self.stat(*each) for each in stats.items())

    def stat_id(self, name):
        if name not in self.stat_ids:
            self.stat_ids[name] = key = len(self.stat_ids) + 1
            self.plane.stat_metadata.add(key=key, value={"id": key, "name": name.encode()})
        return self.stat_ids[name]

    def stat(self, name, value):
        if isinstance(value, str):
            kind, value = "ref_value", self.stat_id(value)
        elif isinstance(value, int):
            kind = "uint64_value" if value >= 2**63 or name == "correlation_id" else "int64_value"
        else:
            kind = "bytes_value" if isinstance(value, bytes) else "double_value"
        return MESSAGES["XStat"](metadata_id=self.stat_id(name), **{kind: value})

    def metadata(self, event):
        known = event.name, (event.shared or {}).get("program_id")
        if known not in self.event_ids:
            self.event_ids[known] = key = len(self.event_ids) + 1
            value = {"id": key, "name": event.name.encode(), "display_name": event.display_name.encode()}
            stats = [self.stat(*each) for each in (event.shared or {}).items()]
            self.plane.event_metadata.add(key=key, value=value | {"stats": stats})
        return self.event_ids[known]

    def line(self, name, events):
        self.plane.lines.add(id=len(self.plane.lines) + 1, name=name.encode(), events=map(self.event, events))

    def event(self, event):
        times = {"offset_ps": round(event.start * 1e6), "duration_ps": round(event.duration * 1e6)}
        parts = [MESSAGES["XEvent"](metadata_id=self.metadata(event), **times).SerializeToString()]
        for each in (event.stats or {}).items():
            if each not in self.written:
                self.written[each] = MESSAGES["XEvent"](stats=[self.stat(*each)]).SerializeToString()
            parts.append(self.written[each])
        return b"".join(parts)


def _placed(ops, start):
    """Each op with its start, an enclosing one first."""
    now = start
    for op in ops:
        now = now if op.at is None else start + op.at
        yield op, now
        yield from _placed(op.inside, now)
        now += op.duration


def _opcode(op):
    return op.opcode or ("fusion" if "fusion" in op.name else op.name.partition(".")[0])


def _profile(runs, hlo):
    names = {run.id: run.module for run in runs}
    return Profile(hlo={f"{names.get(number, 'jit_other')}({number})": proto for number, proto in (hlo or {}).items()})


def _issued(profile, runs):
    """Each run with its id and the time at which the host issues it. The host is far ahead of the devices."""
    runs = sorted(runs, key=lambda run: (run.step or 0, run.at))
    spans = {}
    for k, run in enumerate(runs):
        spans.setdefault(run.step, [k / 1000, 0])[1] = (k + 0.9) / 1000
    for step, (start, end) in spans.items():
        if step is not None:
            profile.add("/host:CPU", "python", Event("train", start, end - start, {"_r": 1, "step_num": step}))
    return [(run, k + 1, k / 1000) for k, run in enumerate(runs)]


def gpu(runs, hlo=None, device=A100, host_events=True):
    """`hlo` has HloProtos by program id. Without `host_events`, only the order of the kernels tells the runs apart."""
    profile, correlation = _profile(runs, hlo), 0
    for run, _, issued in _issued(profile, runs):
        plane = f"/device:GPU:{run.device}"
        profile.stats[plane] = device
        program = {"hlo_module": run.module, "program_id": run.id} if run.module else {}
        if host_events and run.module:
            profile.add("/host:CPU", "python", Event(f"{run.module}:XLA GPU module", issued, 0.0008))
        for op, start in _placed(run.ops, run.at):
            if op.inside:
                continue
            correlation += 1
            is_collective = re.match("all-|reduce-scatter|collective-", _opcode(op))
            kernel = op.kernel or ("ncclDevKernel_Generic" if is_collective else re.sub(r"\W", "_", op.name))
            named = {name: text for name, text in (("hlo_op", op.name), ("name", op.scope)) if text}
            stats = {"correlation_id": correlation} | named | program | (op.stats or {})
            profile.add(plane, f"Stream #{13 + op.stream}(Compute)", Event(kernel, start, op.duration, stats))
            if host_events:
                profile.add("/host:CPU", "python", Event(kernel, issued + 0.0004, 0, {"correlation_id": correlation}))
    return profile


def tpu(runs, hlo=None, device=V6E):
    profile = _profile(runs, hlo)
    for run, run_id, issued in _issued(profile, runs):
        plane, ops = f"/device:TPU:{run.device}", list(_placed(run.ops, run.at))
        profile.stats[plane] = device
        length = max((start + op.duration for op, start in ops), default=run.at) - run.at
        profile.add(plane, "XLA Modules", Event(f"{run.module}({run.id})", run.at, length, {"run_id": run_id}))
        profile.add("/host:CPU", "python", Event("DoEnqueueProgram", issued, 0.0008, {"run_id": run_id}))
        for op, start in ops:
            text = op.text or f"%{op.name} = f32[8]{{0:T(128)}} {_opcode(op)}(f32[8]{{0:T(128)}} %x)"
            named = {
                name: value for name, value in (("tf_op", op.scope and f"{op.scope}:"), ("source", op.source)) if value
            }
            shared = {"program_id": run.id, "hlo_category": _opcode(op)} | named | (op.stats or {})
            clock = {"device_offset_ps": round(start * 1e6) + 777, "device_duration_ps": round(op.duration * 1e6)}
            profile.add(plane, "XLA Ops", Event(text, start, op.duration, clock, shared, op.name))
    return profile
