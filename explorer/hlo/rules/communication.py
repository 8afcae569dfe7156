"""Shape rules of the ops that reach the host or other replicas."""

from __future__ import annotations

from explorer.base.dtypes import U32
from explorer.base.symbolic import floor_div
from explorer.hlo.attributes import ShorthandGroups
from explorer.hlo.rules.check import Check, one_or_tuple
from explorer.hlo.rules.control import TOKEN_SHAPE, require_token
from explorer.hlo.shapes import ArrayShape, Shape, TupleShape, leaves


def infeed(check: Check) -> Shape:
    require_token(check, 0)
    shape = check.declared()
    if not isinstance(shape, TupleShape) or len(shape.elements) != 2:
        raise check.fault(f"gives its data and a token, as in (f32[4], token[]), not {shape}")
    return TupleShape((shape.elements[0], TOKEN_SHAPE))


def outfeed(check: Check) -> Shape:
    require_token(check, 1)
    return TOKEN_SHAPE


def device_id(check: Check) -> Shape:
    return ArrayShape(U32)


def _group_sizes(check: Check) -> set[int]:
    groups = check["replica_groups"]
    if isinstance(groups, str):
        return set()
    if isinstance(groups, ShorthandGroups):  # sound as they are made, and perhaps a million
        return {len(groups[0])}
    members = sorted(member for group in groups for member in group)
    if members != list(range(len(members))) or (members and not all(groups)):
        raise check.fault("needs groups that hold each replica once, counting from 0", "replica_groups")
    return {len(group) for group in groups if group}


def all_reduce(check: Check) -> Shape:
    _group_sizes(check)
    for k in range(len(check.operands)):
        scalar = ArrayShape(check.array(k).dtype)
        check.call("to_apply", [scalar, scalar], scalar)
    return one_or_tuple([operand.shape for operand in check.operands])


def all_gather(check: Check) -> Shape:
    sizes = _group_sizes(check)
    if len(sizes) > 1:
        raise check.fault("needs groups of one size", "replica_groups")
    # With a channel but no global ids, each member of a group stands for all its partitions, however many.
    members = sizes.pop() if sizes and (check["channel_id"] is None or check["use_global_device_ids"]) else None
    results = []
    for k in range(len(check.operands)):
        operand, d = check.array(k), check.one_dimension(k)
        if members is None and operand.dims[d] != 0:
            declared = leaves(check.declared())
            if len(declared) != len(check.operands) or declared[k].rank != operand.rank:
                raise check.fault(f"cannot give {check.declared()}: {check.describe(k)}")
            if not isinstance(share := floor_div(declared[k].dims[d], operand.dims[d]), int):
                raise check.fault("of a run-time size needs replica_groups, to tell the size of its result")
            members = max(1, share)
        dims = (*operand.dims[:d], operand.dims[d] * (members or 1), *operand.dims[d + 1 :])
        results.append(ArrayShape(operand.dtype, dims))
    return one_or_tuple(results)


def reduce_scatter(check: Check) -> Shape:
    """Where the text does not say how many share the result, the expansion checks it against the replicas."""
    all_reduce(check)
    sizes = _group_sizes(check)
    results = []
    for k in range(len(check.operands)):
        operand, d = check.array(k), check.one_dimension(k)
        if len(sizes) == 1 and (check["channel_id"] is None or check["use_global_device_ids"]):
            piece = floor_div(operand.dims[d], max(sizes))
        else:
            declared = leaves(check.declared())
            if len(declared) != len(check.operands) or declared[k].rank != operand.rank:
                raise check.fault(f"cannot give {check.declared()}: {check.describe(k)}")
            piece = declared[k].dims[d]
        results.append(ArrayShape(operand.dtype, (*operand.dims[:d], piece, *operand.dims[d + 1 :])))
    return one_or_tuple(results)


def all_to_all(check: Check) -> Shape:
    _group_sizes(check)
    if check["dimensions"]:
        check.one_dimension(0)
    shapes = [check.array(k) for k in range(len(check.operands))]
    return one_or_tuple(shapes) if check["dimensions"] else TupleShape(tuple(shapes))


def collective_permute(check: Check) -> Shape:
    pairs = check["source_target_pairs"]
    if isinstance(pairs, str) or any(len(pair) != 2 or min(pair) < 0 for pair in pairs):
        raise check.fault("needs pairs of a source and a target, as in {{0,1},{1,0}}", "source_target_pairs")
    if any(len(set(side)) != len(pairs) for side in zip(*pairs)):
        raise check.fault("can have each replica once as a source and once as a target", "source_target_pairs")
    return one_or_tuple([check.array(k) for k in range(len(check.operands))])
