"""Write docs/ops.md from the op table: python tools/ops_table.py"""

from pathlib import Path

from explorer import reference
from explorer.compiler.passes.expanders import COLLECTIVES
from explorer.compiler.plan.heroes.table import HEROES
from explorer.compiler.plan.roles import ELEMENTAL, HOST, STRUCTURE
from explorer.compiler.plan.support import COMPILED
from explorer.hlo.ops import OPS

PAGE = Path(__file__).parent.parent / "docs" / "ops.md"
HEAD = """\
# Ops

`python tools/ops_table.py` writes this page from the op table. An op that is not here still loads and draws, and
compiling it is refused by name and line.

The types that run are pred, s8 to s64, u8 to u64, f16, bf16, f32, f64, c64, c128, f8e4m3fn and f8e5m2, with tuples and
tokens. The GPU column holds for `cuda` and `sim` alike.

| Word | Meaning |
|---|---|
| fused | Generated code, computed inside whichever kernel reads it |
| kernel | Generated code, with loops of its own |
| rewritten | A pass replaces it by other ops of this table |
| host program | A loop or branch of the host program, or only another name for buffers |
| callback | The generated code calls out to Python, SciPy or your C function |
| by host | The same, with the data copied from the GPU and back |

The computation of a `reduce`, `map`, `sort` or the like may hold any fused op, and `conditional` on scalars, but no
`while`.
"""


def treatment(opcode: str, on_gpu: bool) -> str:
    if opcode not in COMPILED:
        return "no"
    outside = "by host" if on_gpu else "callback"
    if opcode in COLLECTIVES:
        return f"rewritten, {outside}"
    ways = {"fused": ELEMENTAL, "kernel": HEROES, outside: HOST, "host program": STRUCTURE}
    return " or ".join(word for word, opcodes in ways.items() if opcode in opcodes) or "rewritten"


def page() -> str:
    text = HEAD
    for category in dict.fromkeys(op.category for op in OPS.values()):
        text += (
            f"\n## {category.capitalize()}\n\n| Op | Interpreter | CPU | GPU | What it does |\n|---|---|---|---|---|\n"
        )
        for op in OPS.values():
            if op.category == category:
                targets = (
                    "yes" if reference.supports(op.name) else "no",
                    *(treatment(op.name, gpu) for gpu in (False, True)),
                )
                text += f"| `{op.name}` | {' | '.join(targets)} | {op.help} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
