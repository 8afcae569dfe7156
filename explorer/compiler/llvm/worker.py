"""The process in which LLVM compiles. It is run as a script and imports nothing of ours, so that it starts fast.

It answers pickled jobs on its standard input until that closes, as `workers.py` expects.
"""

import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

_SETTING = re.compile(r'^(@[\w.]+) = .* c"(\w+)\\00"', re.MULTILINE)
_QUESTION = re.compile(r"(?:tail )?call i32 @(?:__nvvm_reflect|llvm\.nvvm\.reflect)\(ptr [^@]*(@[\w.]+).*")
_SIGN_CHANGE = re.compile(r"\b(neg|abs)\.f(32|64)(\s+(%\w+), %\w+);")
_SOURCES = re.compile(r"^\t(\S+)\s[^,\n]*,(.*)", re.MULTILINE)
_FLOAT_ARITHMETIC = re.compile(r"(add|sub|mul|fma|div|rcp|r?sqrt|ex2|lg2|sin|cos|min|max|setp|cvt)\..*f(32|64)")
_DUMP = re.compile(rb"^(?:; )?\*\*\* IR Dump .*\n", re.MULTILINE)
_REMARK = re.compile(rb"^(?:remark|warning): .*\n", re.MULTILINE)
_REMARKS = ("-pass-remarks=.*", "-pass-remarks-missed=.*", "-pass-remarks-analysis=loop-vectorize|prologepilog")


@cache
def _target_machine(triple: str, processor: str, features: str, optimise: bool) -> Any:
    target = llvm.Target.from_triple(triple)
    reloc = "default" if triple.startswith("nvptx") else "pic"
    return target.create_target_machine(processor, features, 2 if optimise else 0, reloc, "small")


def _optimise(module: Any, machine: Any, level: str | int) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=1 if isinstance(level, str) else level)
    builder = llvm.create_pass_builder(machine, tuning)  # for one run only, which leaves dangling callbacks in it
    if level == "short":
        # The loops arrive with their lanes, hoisted and shared: only tidying is left.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
    else:
        passes = builder.getModulePassManager()
    passes.run(module, builder)


@cache
def _libdevice(path: str, triple: str, layout: str) -> Any:
    """With this linkage, linking takes only what is called, and takes it once."""
    with open(path, "rb") as file:
        library = llvm.parse_bitcode(file.read())
    library.triple, library.data_layout = triple, layout
    for value in (*library.functions, *library.global_variables):
        if not value.is_declaration and value.linkage != llvm.Linkage.private:
            value.linkage = "linkonce_odr"
    return library


def _slice(request: str, triple: str, processor: str, machine: Any) -> str:
    """One function of libdevice and what it needs, set to keep subnormals and to round roots and quotients well."""
    name, _, _, path = request.split(" ", 3)
    library = _libdevice(path, triple, str(machine.target_data))
    module = llvm.parse_assembly(f'target triple = "{triple}"\ndeclare void @{name}()')
    module.data_layout = library.data_layout
    module.link_in(library, preserve=True)
    text = str(module)
    answers = {"__CUDA_PREC_SQRT": 1, "__CUDA_PREC_DIV": 1, "__CUDA_ARCH": 10 * int(processor.removeprefix("sm_"))}
    settings = {symbol: answers.get(setting, 0) for symbol, setting in _SETTING.findall(text)}
    with llvm.create_context() as context:
        resolved = _QUESTION.sub(lambda question: f"add i32 0, {settings[question[1]]}", text)
        with llvm.parse_assembly(resolved, context) as module:
            module.get_function(name).linkage = "external"
            for _ in range(2):  # the first round removes the branches on the settings, and the second tidies up
                _optimise(module, machine, "short")
            module.get_function(name).linkage = "linkonce_odr"
            return str(module)


def _with_exact_signs(ptx: str) -> str:
    """LLVM takes PTX's `neg` and `abs` to change one bit, even making them from integer logic, but they do not do
    that to a NaN. They stay where only arithmetic reads the result, since there they cost nothing.
    """
    sources = (operands for opcode, operands in _SOURCES.findall(ptx) if not _FLOAT_ARITHMETIC.match(opcode))
    seen_as_bits = set(re.findall(r"%\w+", " ".join(sources)))

    def exact(change: re.Match[str]) -> str:
        op, bits, operands, result = change.groups()
        sign = 1 << int(bits) - 1
        logic, mask = ("xor", sign) if op == "neg" else ("and", sign - 1)
        return f"{logic}.b{bits}{operands}, {mask:#x};" if result in seen_as_bits else change[0]

    return _SIGN_CHANGE.sub(exact, ptx)


def _compile(
    text: str, triple: str, processor: str, features: str, level: str | int, output: str, slices: tuple[str, ...]
) -> tuple[bytes, ...]:
    machine = _target_machine(triple, processor, features, level != 0)
    if output == "slice":
        return (_slice(text, triple, processor, machine).encode(),)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.data_layout = str(machine.target_data)
        for part in slices:
            module.link_in(llvm.parse_assembly(part, context))
        module.verify()
        if output == "passes":
            return _watch(module, machine, level)
        linked = [str(module).encode()] if slices else []
        _optimise(module, machine, level)
        if output == "object":
            return (machine.emit_object(module),)
        optimised, assembly = str(module), machine.emit_assembly(module)
        assembly = _with_exact_signs(assembly) if triple.startswith("nvptx") else assembly
        return optimised.encode(), assembly.encode(), *linked


def _set(*options: str) -> None:
    for option in options:
        llvm.set_option("explorer", option)


def _printed_by(work: Callable[[], None]) -> bytes:
    """LLVM's options hold for a whole process, and make it print to the standard error. So a copy of this one works."""
    with tempfile.TemporaryFile() as printed:
        child = os.fork()
        if not child:
            try:
                os.dup2(printed.fileno(), 2)
                work()
                os._exit(0)
            finally:
                os._exit(1)
        _, status = os.waitpid(child, 0)
        printed.seek(0)
        text = printed.read()
    if status:
        raise RuntimeError(text[-2000:].decode(errors="replace"))
    return text


def _watch(module: Any, machine: Any, level: str | int) -> tuple[bytes, ...]:
    """The passes' times, and then by turns a pass's heading, its remarks, and its IR if that is new."""

    def timed() -> None:
        _set("-time-passes-per-run", "-debug-pass=Arguments")
        _optimise(module, machine, level)
        machine.emit_assembly(module)
        os.write(2, llvm.report_and_reset_timings().encode())

    times = _printed_by(timed)
    back_end = re.findall(r"Pass Arguments: (.*?) -[\w-]+-isel ", times.decode())
    on_ir = ",".join(word[1:] for word in " ".join(back_end).split())

    def logged() -> None:
        # -print-changed misses the passes that delete a loop, and the back end's passes on IR.
        _set("-print-after-all", "-print-module-scope", *_REMARKS)
        _optimise(module, machine, level)
        _set("-print-after-all=false", "-print-changed", f"-print-after={on_ir}")
        machine.emit_assembly(module)

    log = _printed_by(logged)
    last = str(module).encode()
    parts = [times, b"", b"", last]
    headings = list(_DUMP.finditer(log))
    remarks = _REMARK.findall(log[: headings[0].start()])
    for heading, end in zip(headings, [*(later.start() for later in headings[1:]), len(log)]):
        body = log[heading.end() : end]
        text = _REMARK.sub(b"", body) if b"remark: " in body or b"warning: " in body else body
        parts += [heading[0], b"".join(remarks), b"" if text == last else text]
        remarks, last = _REMARK.findall(body) if text is not body else [], text or last
    return tuple(parts)


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever LLVM prints must not end up among the replies
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    _set("-x86-asm-syntax=intel")
    while True:
        try:
            job = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply: tuple[bytes, ...] | str
        try:
            reply = _compile(*job)
        except (RuntimeError, OSError) as error:
            reply = str(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
