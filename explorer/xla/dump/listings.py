"""Cuts LLVM IR, PTX and object files into their functions, so that each can go to its kernel."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from explorer.base.errors import HloError
from explorer.xla.dump.files import File

_DEFINE = re.compile(r'define [^@]*@(?:"([^"]+)"|([\w.$\-]+))')
_PTX_HEAD = re.compile(r"\s*(?:\.(?:visible|weak)\s+)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)")
_LLVM_NOISE = ("!", "attributes ", "target ", "source_filename", "; ", "declare ", "#loc")
_PTX_NOISE = ("//", ".loc", ".file", ".reg", ".pragma", ".section", ".b8", ".b32", ".b64", "$L__tmp", "$L__func")
_PASS_HEAD = "// -----// IR Dump"
_LONGEST_LINE = 2000  # a constant of megabytes stands on one line


@dataclass
class CodePiece:
    symbol: str  # none for what stands between functions
    lines: list[tuple[str, bool]] = field(default_factory=list)  # each with whether it is noise


def _lines(file: File) -> Iterator[str]:
    for line in file.text().rstrip().split("\n"):
        line = line.expandtabs(8)
        yield line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"


def mlir_pieces(file: File) -> list[CodePiece]:
    """Of a log of passes, the module as the first one found it."""
    lines = _lines(file)
    if file.name.endswith(".log"):
        next((line for line in lines if line.startswith(_PASS_HEAD)), None)
        lines = itertools.takewhile(lambda line: not line.startswith(_PASS_HEAD), lines)
    return [CodePiece("", [(line, line.startswith("#loc")) for line in lines])]


def llvm_pieces(file: File) -> list[CodePiece]:
    pieces = [CodePiece("")]
    for line in _lines(file):
        if line.startswith("define ") and (head := _DEFINE.match(line)):
            pieces.append(CodePiece(head[1] or head[2]))
        pieces[-1].lines.append((line, line.startswith(_LLVM_NOISE) or not (line or pieces[-1].symbol)))
        if line.rstrip() == "}":
            pieces.append(CodePiece(""))
    return _marked_if_cut(pieces, ";")


def ptx_pieces(file: File) -> list[CodePiece]:
    pieces, depth = [CodePiece("")], 0
    for line in _lines(file):
        if not depth and (head := _PTX_HEAD.match(line)):
            pieces.append(CodePiece(head[1]))
        code = line.partition("//")[0].strip()
        pieces[-1].lines.append((line, not code or code.startswith(_PTX_NOISE)))
        if pieces[-1].symbol:
            depth += code.count("{") - code.count("}")
            if not depth and (code.endswith("}") or code == ";"):
                pieces.append(CodePiece(""))
    return _marked_if_cut(pieces, "//")


def _marked_if_cut(pieces: list[CodePiece], comment: str) -> list[CodePiece]:
    if pieces[-1].symbol:
        pieces[-1].lines.append((f"{comment} The dump's file is cut off here, inside this function.", False))
    return pieces


def object_pieces(file: File) -> list[CodePiece]:
    import capstone  # type: ignore[import-untyped]  # both are slow to import
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.relocation import RelocationSection
    from elftools.elf.sections import SymbolTableSection

    machines = {
        "EM_X86_64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        "EM_AARCH64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
    }
    try:
        elf = ELFFile(io.BytesIO(file.read()))
        if elf["e_machine"] not in machines:
            raise HloError(f"cannot disassemble {file.name}: it is neither for x86-64 nor for AArch64")
        disassembler = capstone.Cs(*machines[elf["e_machine"]])
        disassembler.skipdata = True
        sections = list(elf.iter_sections())
        symbols = [s for table in sections if isinstance(table, SymbolTableSection) for s in table.iter_symbols()]
        # An object file has zeros where the linker will put an address. Its relocations say whose.
        referred: dict[tuple[int, int], str] = {}
        for table in sections:
            if isinstance(table, RelocationSection) and "text" in table.name:
                for entry in table.iter_relocations():
                    symbol, addend = symbols[entry["r_info_sym"]], entry.entry.get("r_addend", 0)
                    name = symbol.name or sections[symbol["st_shndx"]].name
                    referred[table["sh_info"], entry["r_offset"]] = f"{name}+{addend}" if addend > 0 else name
        pieces = []
        for symbol in symbols:
            section, start = symbol["st_shndx"], symbol["st_value"]
            if symbol["st_info"]["type"] == "STT_FUNC" and isinstance(section, int):
                pieces.append(piece := CodePiece(symbol.name, [(f"{symbol.name}:", False)]))
                code = sections[section].data()[start : start + symbol["st_size"]]
                for address, size, mnemonic, operands in disassembler.disasm_lite(code, start):
                    names = [referred[section, k] for k in range(address, address + size) if (section, k) in referred]
                    text = f"{address:#8x}  {mnemonic:<7} {operands}{''.join(f'  # {name}' for name in names)}"
                    piece.lines.append((text.rstrip(), False))
    except (ELFError, LookupError, TypeError, OverflowError) as error:
        raise HloError(f"cannot disassemble {file.name}, which is not a sound ELF file: {error}") from None
    return pieces
