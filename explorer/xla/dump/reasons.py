"""XLA's reasons for not fusing, in plain words."""

from __future__ import annotations

import re

UNKNOWN = (
    "The reason is unknown, since XLA did not log its reasons. To get them, explore the function with "
    "xla_dump_fusion_visualization=True, or make a dump with --xla_dump_fusion_visualization."
)
_OF_THE_VALUE = r"producer is not|benefit|bitcast users|root"
_MEANINGS = {
    r"expensive producer": "The first kernel is costly, and fusing would compute it more than once.",
    r"can ?not be duplicated|not be duplicated|code duplication": (
        "XLA will not copy the first op into a reader: that would repeat work or code, or a reader cannot take it in."
    ),
    r"custom fusions": "One of the two is handed to a library or to Triton whole, and XLA adds nothing to it.",
    r"not loop-fusible|producer is not fusible": "The first op cannot be computed piecemeal in another's loop.",
    r"consumer (is )?not|not found a fusible case": "The second op is of a kind that cannot take this one in.",
    r"not profitable|benefit|slower": "XLA estimates that one kernel would be no faster than two.",
    r"insufficient non-constant": "There is too little work besides constants to make a fusion of.",
    r"contain a reduce|reduce fusion|reduction": "A reduction must be complete before its result is used in this way.",
    r"in-place|in place|inplace": "An op writes in place, and fusing could overwrite what is still to be read.",
    r"bitcast": "When XLA weighed it, the value was read only through a bitcast, which takes nothing in.",
    r"root": "The value is a result of the computation, so it has to be written anyway.",
    r"shared memory|budget|too many|too large|too big": "One kernel for both would be too large.",
    r"cycle|reachable|connected": "Another kernel has to run between the two.",
    r"scatter": "A scatter writes at places that only the data tells, so nothing after it can share its loop.",
    r"concatenate": "XLA keeps this concatenation apart, since a branch for each element would be slow.",
    r"tiled|tiling|triton": "One of the two is a Triton kernel, and the other does not fit into its tiles.",
}


def meaning_of(reason: str, first_library: str, second_library: str, *, is_for_all: bool) -> str:
    """A reason `is_for_all` if XLA gave it for the value, and not for this reader of it."""
    if first_library:
        return f"The value comes from a call to {first_library}, which writes its whole result to memory."
    if second_library:
        return f"The value goes to a call to {second_library}, which reads its operands from memory."
    if not reason:
        return "XLA logged no reason. It did not weigh this pair, or made one of the two after fusing."
    own = reason.partition(" ; ")[0].lower()
    if is_for_all and not re.search(_OF_THE_VALUE, own):
        return "XLA fuses a value into all the kernels that read it or into none, and another of them refused it."
    return next((plain for words, plain in _MEANINGS.items() if re.search(words, own)), f"XLA says: {reason}")
