"""From a proto of any version of XLA to text. jaxlib prints it, after some changes that let it. Only for the worker."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from explorer.base.errors import HloError
from explorer.xla import jaxlib_api
from explorer.xla.protos.assignment import assignment_text
from explorer.xla.protos.schema import CLASSES, Message

MOST_CONSTANT_BYTES = 64 << 20
_POSITION_BITS = 32
_POSITION = (1 << _POSITION_BITS) - 1
_LAST_COMMON_FIELD = 99  # of an instruction. Every jaxlib that we support knows those up to here
_TOKEN = 17
_PADDING = "hlo-explorer-padding"
_PADDING_LINE = re.compile(rf"^ +%{_PADDING}\.[0-9]+ = .*\n", re.MULTILINE)
_STAND_IN = "hlo-explorer-opcode:"
_STAND_IN_CALL = re.compile(rf' custom-call(\([^()]*\)), custom_call_target="{_STAND_IN}([\w-]+)"')
_UNKNOWN_OPCODE = re.compile(r"Unknown opcode: ([a-z][a-z0-9-]*)")
_UPGRADE = "If a newer XLA wrote it, try: pip install -U jax"


def decode(data: bytes, name: str, with_constants: bool, notes: list[str]) -> Iterator[str]:
    """Gives the HLO, and then the buffer assignment. `notes` learns what could not be kept."""
    module = _parse(data, name).module
    is_old = any(each.id != each.root_id >> _POSITION_BITS for each in module.computations)  # by its numbering
    try:
        _renumber(module)
    except KeyError:
        raise HloError(f"{name} is damaged: it refers to an instruction or a computation that it lacks") from None
    if with_constants and len(data) > MOST_CONSTANT_BYTES < sum(len(op.literal) for op in _ops(module)):
        with_constants = False
        notes.append(f"Its constants take over {MOST_CONSTANT_BYTES >> 20} MiB, so the large ones have no data here.")
    _spell_orders_as_types(module)
    _move_short_groups(module)
    _pad_wrapped_computations(module)
    read, unknown = _read(module, name)
    text = jaxlib_api.text_as_dumped(read, with_constants)
    text = _PADDING_LINE.sub("", text) if _PADDING in text else text
    text = _STAND_IN_CALL.sub(r" \2\1", text) if unknown else text
    yield text.replace("\n", f"{_device_counts(module)}\n", 1)
    jaxlib = f"jaxlib {jaxlib_api.jaxlib_version()}"
    if unknown:
        notes.append(f"{jaxlib} does not know {', '.join(unknown)}, so such ops lack their own attributes. {_UPGRADE}")
    if not is_old and (late := _late_fields(module)):
        kept = _late_fields(CLASSES["Module"].FromString(jaxlib_api.serialised(read)))
        if opcodes := sorted({opcode for opcode, _ in late - kept}.difference(["custom-call"] if unknown else [])):
            notes.append(f"{jaxlib} does not know some attributes of {', '.join(opcodes)}, and drops them. {_UPGRADE}")
    try:
        assignment = assignment_text(_parse(data, name))  # as it was before our changes
    except (LookupError, ValueError, RecursionError):
        assignment = ""
        notes.append(f"The buffer assignment in {name} does not fit its module, and is left out.")
    yield assignment


def _parse(data: bytes, name: str) -> Message:
    """As an HloProto, whichever of the three it is."""
    is_whole = False
    for kind in ("Hlo", "Module", "Snapshot"):
        with suppress(DecodeError):
            message = CLASSES[kind].FromString(data)
            hlo = message.hlo if kind == "Snapshot" else CLASSES["Hlo"](module=message) if kind == "Module" else message
            if any(op.opcode for computation in hlo.module.computations[:1] for op in computation.instructions):
                return hlo
            is_whole = True
    if is_whole:
        raise HloError(f"{name} is a binary proto, but not an HloProto, an HloModuleProto or an HloSnapshot")
    raise HloError(f"{name} is a binary proto that is cut off or damaged, or that holds no HLO")


def _ops(module: Message) -> Iterator[Message]:
    return (op for computation in module.computations for op in computation.instructions)


def _renumber(module: Message) -> None:
    """Older versions count instructions across the module. jaxlib would make a list that long for each computation."""
    numbers = {computation.id: number for number, computation in enumerate(module.computations, 1)}
    sequences = {entry.key: entry for entry in module.schedule.sequences}
    module.entry_computation_id = numbers[module.entry_computation_id]
    for computation in module.computations:
        ops, number = list(computation.instructions), numbers[computation.id]
        ids = {op.id & _POSITION: (number << _POSITION_BITS) + position for position, op in enumerate(ops)}
        for position, op in enumerate(ops):
            op.id = (number << _POSITION_BITS) + position
            for named in (op.operand_ids, op.control_predecessor_ids):
                if named:
                    named[:] = [ids[each & _POSITION] for each in named]
            if called := op.called_computation_ids:
                called[:] = [numbers[each] for each in called]
        if entry := sequences.get(computation.id):
            entry.key = number
            entry.value.instruction_ids[:] = [ids[each & _POSITION] for each in entry.value.instruction_ids]
        computation.id, computation.root_id = number, ids[computation.root_id & _POSITION]


def _spell_orders_as_types(module: Message) -> None:
    """Newer versions have a field for a comparison's order, which older ones would drop. All read the old one."""
    for computation in module.computations:
        for op in computation.instructions:
            if op.comparison_order in ("PARTIAL", "TOTAL") and op.operand_ids:
                compared = computation.instructions[op.operand_ids[0] & _POSITION].shape.element_type
                if op.comparison_order == "TOTAL" and jaxlib_api.element_type_name(compared).startswith(("f", "bf")):
                    op.comparison_type = "TOTALORDER"
                op.comparison_order = ""


def _move_short_groups(module: Message) -> None:
    """Groups such as `[4,2]<=[8]` once stood inside the device list. jaxlib would read that as one of all devices."""
    for op in _ops(module):
        if op.collective_device_list.HasField("iota_replica_group_list"):
            op.iota_collective_device_list.CopyFrom(op.collective_device_list.iota_replica_group_list)
            op.ClearField("collective_device_list")


def _device_counts(module: Message) -> str:
    """A dump's first line has them, but jaxlib's does not."""
    devices = module.device_assignment
    counts = {"replica_count": devices.replica_count, "num_partitions": devices.computation_count}
    return "".join(f", {name}={count}" for name, count in counts.items() if count > 1)


def _pad_wrapped_computations(module: Message) -> None:
    """jaxlib prints the one op that an async-start wraps as part of the start, and so loses its name, which buffers and
    profiles go by. Beside a second op it is printed as in a dump.
    """
    wrapped = {number for op in _ops(module) if op.opcode == "async-start" for number in op.called_computation_ids}
    sequences = {entry.key: entry.value for entry in module.schedule.sequences}
    for number in wrapped:
        ops = module.computations[number - 1].instructions
        padding = ops.add(name=f"{_PADDING}.{number}", opcode="after-all", id=(number << _POSITION_BITS) + len(ops))
        padding.shape.element_type = _TOKEN
        if number in sequences:
            sequences[number].instruction_ids.append(padding.id)


def _read(module: Message, name: str) -> tuple[object, list[str]]:
    """jaxlib's module, and the opcodes that it does not know. Custom calls stand in for those."""
    unknown: list[str] = []
    while True:
        try:
            return jaxlib_api.parse_proto(module.SerializeToString()), unknown
        except HloError as error:
            if not (found := _UNKNOWN_OPCODE.search(error.cause)) or found[1] in unknown:
                cause = f"jaxlib {jaxlib_api.jaxlib_version()} cannot read {name}: {error.cause[:1000]}"
                raise HloError(cause, hint=f"It may be damaged. {_UPGRADE}") from None
        unknown.append(found[1])
        for op in _ops(module):
            if op.opcode == found[1]:
                op.opcode, op.custom_call_target, op.custom_call_api_version = "custom-call", _STAND_IN + found[1], 1


def _late_fields(module: Message) -> set[tuple[str, int]]:
    """The opcode and the number of each field that may be newer than jaxlib."""
    return {
        (op.opcode, field.field_number)
        for op in _ops(module)
        for field in UnknownFieldSet(op)
        if field.field_number > _LAST_COMMON_FIELD and field.data
    }
