"""One instruction as text, for tests that are text in, text out."""

from explorer.hlo.ir import Computation, Module, module_lines


def instruction_text(op, metadata=False):
    alone = Computation("alone", [op], op, [])
    lines = module_lines(Module("alone", [alone], alone), metadata)
    return next(line for line, shown in lines if shown is op).removeprefix("  ROOT ")
