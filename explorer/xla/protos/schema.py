"""The fields of XLA's hlo.proto that we read ourselves. jaxlib reads all the rest."""

from __future__ import annotations

from typing import Any, TypeAlias

from explorer.xla.protos.messages import message_classes

Message: TypeAlias = Any  # its class is made at run time

CLASSES = message_classes(
    {
        "Snapshot": ["Hlo hlo = 1"],
        "Hlo": ["Module module = 1", "Assignment assignment = 3"],
        "Module": [
            "string name = 1",
            "string entry_computation_name = 2",
            "repeated Computation computations = 3",
            "int64 entry_computation_id = 6",
            "Schedule schedule = 7",
            "Devices device_assignment = 15",
        ],
        "Devices": ["int32 replica_count = 1", "int32 computation_count = 2"],
        "Computation": ["string name = 1", "repeated Op instructions = 2", "int64 id = 5", "int64 root_id = 6"],
        "Op": [
            "string name = 1",
            "string opcode = 2",
            "Shape shape = 3",
            "bytes literal = 8",
            "int64 parameter_number = 9",
            "int64 tuple_index = 13",
            "string custom_call_target = 28",
            "int64 id = 35",
            "repeated int64 operand_ids = 36",
            "repeated int64 control_predecessor_ids = 37",
            "repeated int64 called_computation_ids = 38",
            "string comparison_type = 72",
            "int32 custom_call_api_version = 77",
            "DeviceList collective_device_list = 87",
            "DeviceOrder iota_collective_device_list = 92",
            "string comparison_order = 102",
        ],
        "DeviceList": ["DeviceOrder iota_replica_group_list = 2"],
        "DeviceOrder": [],
        "Shape": ["int32 element_type = 2", "repeated int64 dimensions = 3", "repeated Shape tuple_shapes = 4"],
        "Schedule": ["repeated ScheduleEntry sequences = 1"],
        "ScheduleEntry": ["int64 key = 1", "Sequence value = 2"],
        "Sequence": ["repeated int64 instruction_ids = 1"],
        "Assignment": [
            "repeated LogicalBuffer logical_buffers = 1",
            "repeated Allocation buffer_allocations = 3",
        ],
        "LogicalBuffer": ["int64 id = 1", "Location defined_at = 3", "int64 color = 4"],
        "Location": ["string instruction_name = 2", "repeated int64 shape_index = 3", "int64 instruction_id = 4"],
        "Allocation": [
            "int64 index = 1",
            "int64 size = 2",
            "bool is_thread_local = 3",
            "bool is_entry_computation_parameter = 5",
            "int64 parameter_number = 6",
            "bool maybe_live_out = 7",
            "int64 color = 8",
            "repeated Assigned assigned = 9",
            "repeated int64 parameter_shape_index = 10",
            "bool is_constant = 12",
        ],
        "Assigned": ["int64 logical_buffer_id = 1", "int64 offset = 2", "int64 size = 3"],
    }
)
