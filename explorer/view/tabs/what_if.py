"""What if?"""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TypedDict, cast

from explorer.answers.editing.code import EDITED
from explorer.answers.editing.edit import Language, editable, kernel_code, try_edit
from explorer.answers.exploration import Exploration
from explorer.answers.summary import summary
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.targets import TARGETS, Target
from explorer.record.record import in_one_run
from explorer.runtime.compilation import Compilation
from explorer.runtime.controls import Setting
from explorer.view.questions import Question, Request
from explorer.xla.donating import apart
from explorer.xla.meshes.sizes import spelt


class OptionSwitch(TypedDict):
    option: str
    label: str
    help: str
    values: Sequence[Setting]
    applies_to: str
    unit: str
    value: Setting


class PassSwitch(TypedDict):
    name: str
    isOn: bool
    needed: str  # why it cannot be switched off, if it cannot


class TargetMenu(TypedDict):
    label: str
    values: Sequence[str | None]


class WhatIfControls(TypedDict):
    switches: list[OptionSwitch]
    passOption: str
    passes: list[PassSwitch]
    targets: list[str]
    menus: list[TargetMenu]
    gpuAtHand: str | None
    effect: str | None  # how a variant differs from its original
    flags: str


class WhatIfEditing(TypedDict):
    forms: list[tuple[str, Language]]  # each target with each of its languages
    whyNot: str  # why there is nothing to edit; empty if there is
    home: str  # under which the browser keeps the view's edits
    compilation: str  # tells this one from any other, so that an earlier verdict does not pass for one about it


class EditFault(TypedDict):
    fault: str
    line: int | None  # of the edit


class EditOutcome(TypedDict):
    agrees: bool | None
    summary: str
    without_elements: str
    sameBits: bool
    rows: list[list[str]]
    method: str


def _describe(request: Request) -> WhatIfControls | str:
    """Or why nothing can be changed."""
    exploration, compilation = request.exploration, request.exploration.compilation
    try:
        controls = compilation.controls()
    except HloError as refusal:
        return _in_words(refusal)
    compiled = [target for target in compilation.targets if target.is_compiled]
    kinds = {"", *("cpu" if target.on_cpu else "gpu" for target in compiled)}
    switches = {switch: value for switch, value in controls.switches.items() if switch.applies_to in kinds}
    return {
        "switches": [cast(OptionSwitch, switch._asdict() | {"value": value}) for switch, value in switches.items()],
        "passOption": controls.pass_option,
        "passes": [{"name": x, "isOn": x not in controls.disabled, "needed": y} for x, y in controls.passes.items()],
        "targets": list(map(str, compilation.targets)),
        "menus": [{"label": label, "values": values} for label, values in controls.target_menus.items()],
        "gpuAtHand": controls.gpu_at_hand,
        "effect": _effect(exploration.original, exploration) if exploration.original else None,
        "flags": _flags(compilation),
    }


def _in_words(refusal: HloError) -> str:
    return f"{refusal.cause[0].upper()}{refusal.cause[1:]}. {refusal.hint or ''}".strip()


def _editing(request: Request) -> WhatIfEditing:
    exploration = request.exploration
    try:
        forms = editable(exploration)
        why_not = "" if forms and request.record.kernels else exploration.why_nothing("There is no kernel to edit.")
    except HloError as refusal:
        forms, why_not = [], _in_words(refusal)
    request.view.home = request.view.home or _token(exploration)
    return {"forms": forms, "whyNot": why_not, "home": request.view.home, "compilation": exploration.derived(_token)}


def _token(_: Exploration) -> str:
    return uuid.uuid4().hex


def _effect(original: Exploration, exploration: Exploration) -> str:
    if original.mesh and exploration.mesh != original.mesh:
        before, after = _on_a_device(original), _on_a_device(exploration)
        return f"For one device: from {before} on {spelt(original.mesh)}, to {after}. Compare has more."
    before, after = _size(original), _size(exploration)
    return f"{f'Still {after}' if before == after else f'From {before} to {after}'} (counted). Compare has more."


def _on_a_device(exploration: Exploration) -> str:
    found = summary(exploration)
    return f"{units.size(found.peak)} of memory and {units.size(found.communication)} sent"


def _size(exploration: Exploration) -> str:
    record = exploration.compilation.record
    return f"{units.counted(len(record.kernels), 'kernel')} moving {units.size(in_one_run(record.launched).bytes)}"


def _flags(compilation: Compilation) -> str:
    """What would follow `%%hlo` to give the same."""
    words = ["--compiler", compilation.record.compiler]
    names = [str(target if str(target) in TARGETS else target.at_hand) for target in compilation.targets]
    if set(names) <= TARGETS.keys():  # or else it is JAX's own device, which is the default
        words += ["--target", *names]
    if settings := apart(compilation.settings)[1]:  # what is donated is written in the Python
        words += ["--set", *(f"{name}={_spelt(name, value)}" for name, value in settings.items())]
    return " ".join(words)


def _spelt(name: str, value: object) -> str:
    if isinstance(value, Mapping):  # of functions, which only a variable can hold
        return name
    return repr(",".join(value) if isinstance(value, tuple) else value).replace("'", '"')


def _change(request: Request, targets: list[str], options: Mapping[str, Setting | list[str] | dict[str, int]]) -> None:
    request.view.progress("Compiling again")
    compilation = request.exploration.compilation
    # These need not be names that a user can give: a TPU, or a GPU that only XLA compiles for.
    offered = {*map(str, compilation.targets), *chain(*compilation.controls().target_menus.values())}
    wanted = [Target.recorded(name) if name in offered else Target.parse(name) for name in dict.fromkeys(targets)]
    made = request.exploration.variant(wanted, options)
    record = made.compilation.record
    if record.problems and not record.kernels and request.record.kernels:  # the view that works is worth more
        raise record.problems[0]
    request.view.show(made)


def _reset(request: Request) -> None:
    request.view.show(request.exploration.original or request.exploration)


def _code(request: Request, kernel: str, language: Language, target: str) -> str:
    return kernel_code(request.exploration, kernel, language, target=target)


def _edit(request: Request, kernel: str, language: Language, target: str, text: str) -> EditOutcome | EditFault:
    def progress(doing: str) -> None:
        request.view.progress(doing.capitalize())

    try:
        edit = try_edit(request.exploration, kernel, text, language, target, progress=progress)
    except HloError as error:
        return {"fault": str(error), "line": error.line if error.span and error.span.source.name == EDITED else None}
    except KeyboardInterrupt:
        return {"fault": "Interrupted.", "line": None}
    return {
        "agrees": edit.agrees,
        "summary": edit.summary,
        "without_elements": edit.without_elements,
        "sameBits": edit.same_bits,
        "rows": edit.rows(),
        "method": edit.method(),
    }


QUESTIONS = {
    "what-if": Question(_describe),
    "what-if-change": Question(_change),
    "what-if-reset": Question(_reset),
    "what-if-editing": Question(_editing),
    "what-if-code": Question(_code),
    "what-if-edit": Question(_edit),
}
