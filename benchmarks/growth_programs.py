"""HLO of about a given number of instructions, in the shapes that tend to make a compiler quadratic."""

import itertools
from collections.abc import Callable

ROW = "f32[64]"
_ADD = "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"
PROGRAMS: dict[str, Callable[[int], str]] = {}


def program(make):
    """`make` yields the instructions of the entry, the root last, and whole computations that they call."""

    def text(count):
        parts = list(make(count))
        *body, root = [part for part in parts if not part.endswith("}\n")]
        called = "".join(part for part in parts if part.endswith("}\n"))
        return f"HloModule m\n{_ADD}{called}ENTRY main {{\n" + "\n".join(body) + f"\nROOT {root}\n}}\n"

    PROGRAMS[make.__name__] = text
    return text


@program
def elementwise_chain(count):
    yield f"x0 = {ROW} parameter(0)"
    for k, op in zip(range(count // 2), itertools.cycle(["add", "multiply", "subtract", "maximum", "minimum"])):
        yield f"n{k} = {ROW} {'negate' if k % 7 else 'abs'}(x{max(0, k - 1)})"
        yield f"x{k + 1} = {ROW} {op}(x{k}, n{k})"


@program
def distinct_kernels(count):
    """Each link has a constant of its own, and a sum that the next must wait for."""
    yield "x0 = f32[8,8] parameter(0)"
    yield "zero = f32[] constant(0)"
    for k in range(count // 10):
        yield f"c{k} = f32[] constant({k + 2})"
        yield f"b{k} = f32[8,8] broadcast(c{k}), dimensions={{}}"
        yield f"m{k} = f32[8,8] multiply(x{k}, b{k})"
        yield f"a{k} = f32[8,8] abs(m{k})"
        yield f"r{k} = f32[8] reduce(a{k}, zero), dimensions={{1}}, to_apply=sum"
        yield f"s{k} = f32[8,8] broadcast(r{k}), dimensions={{1}}"
        yield f"n{k} = f32[8,8] negate(s{k})"
        yield f"i{k} = f32[8,8] broadcast(r{k}), dimensions={{0}}"
        yield f"d{k} = f32[8,8] maximum(n{k}, b{k})"
        yield f"x{k + 1} = f32[8,8] add(d{k}, i{k})"


@program
def model_layers(count):
    yield "x0 = f32[64,128] parameter(0)"
    yield "zero = f32[] constant(0)"
    for k in range(count // 10):
        yield f"w{k} = f32[128,128] parameter({2 * k + 1})"
        yield f"v{k} = f32[128] parameter({2 * k + 2})"
        yield f"d{k} = f32[64,128] dot(x{k}, w{k}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        yield f"b{k} = f32[64,128] broadcast(v{k}), dimensions={{1}}"
        yield f"a{k} = f32[64,128] add(d{k}, b{k})"
        yield f"e{k} = f32[64,128] exponential(a{k})"
        yield f"r{k} = f32[64] reduce(e{k}, zero), dimensions={{1}}, to_apply=sum"
        yield f"s{k} = f32[64,128] broadcast(r{k}), dimensions={{0}}"
        yield f"q{k} = f32[64,128] divide(e{k}, s{k})"
        yield f"x{k + 1} = f32[64,128] add(q{k}, x{k})"


@program
def many_users(count):
    yield f"x = {ROW} parameter(0)"
    yield f"e = {ROW} exponential(x)"
    yield f"y0 = {ROW} negate(e)"
    for k in range(count):
        yield f"y{k + 1} = {ROW} {'add' if k % 2 else 'multiply'}(y{k}, e)"


@program
def many_parameters(count):
    yield f"s0 = {ROW} parameter(0)"
    for k in range(1, count // 2):
        yield f"p{k} = {ROW} parameter({k})"
        yield f"s{k} = {ROW} add(s{k - 1}, p{k})"


@program
def many_results(count):
    """As in an optimiser's step: each parameter is updated with one rate."""
    results = range(count // 3)
    yield "rate = f32[] parameter(0)"
    yield f"rates = {ROW} broadcast(rate), dimensions={{}}"
    for k in results:
        yield f"p{k} = {ROW} parameter({k + 1})"
        yield f"m{k} = {ROW} multiply(p{k}, rates)"
        yield f"r{k} = {ROW} subtract(p{k}, m{k})"
    yield f"all = ({', '.join(ROW for _ in results)}) tuple({', '.join(f'r{k}' for k in results)})"


@program
def many_computations(count):
    yield f"x0 = {ROW} parameter(0)"
    for k in range(count // 4):
        yield f"f{k} {{\n p = {ROW} parameter(0)\n n = {ROW} abs(p)\n ROOT a = {ROW} subtract(p, n)\n}}\n"
        yield f"x{k + 1} = {ROW} call(x{k}), to_apply=f{k}"


@program
def many_branches(count):
    yield f"x0 = {ROW} parameter(0)"
    yield "p = pred[] parameter(1)"
    for k in range(count // 6):
        yield f"w{k} = {ROW} parameter({k + 2})"
        for name, op in (("t", "abs"), ("f", "negate")):
            yield f"{name}{k} {{\n p = {ROW} parameter(0)\n ROOT a = {ROW} {op}(p)\n}}\n"
        yield f"x{k + 1} = {ROW} conditional(p, x{k}, w{k}), true_computation=t{k}, false_computation=f{k}"
