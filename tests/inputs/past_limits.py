"""An input past each limit in docs/reference/input.md. The tests check the refusals, and a benchmark times them."""

import struct

import explorer
from tests.xla.test_dump import write, zipped

X = "x = f32[2] parameter(0)\n"
SUM = "sum { a = f32[] parameter(0) b = f32[] parameter(1) c = add(a, b) }\n"
DEEP = 1_000_000


def lines(pattern, count, between="\n"):
    """{0} counts from 0, and {1} from 1."""
    return between.join(pattern.format(k, k + 1) for k in range(count))


def calls(depth, shape="f32[2]", again=""):
    step = f"c{{1}} {{{{ a = {shape} parameter(0) b = {shape} call(a), to_apply=c{{0}} {again} }}}}"
    return f"c0 {{ a = {shape} parameter(0) }}\n{lines(step, depth)}"


def concatenation(count):
    parameters, names = lines("p{0} = f32[?] parameter({0})", count), lines("p{0}", count, ", ")
    return f"{parameters}\ny = concatenate({names}), dimensions={{0}}"


def squares(size):
    step = "d{0} = dot(x{0}, x{0}), lhs_contracting_dims={{}}, rhs_contracting_dims={{}}\nx{1} = f32[?] reshape(d{0})"
    return f"x0 = f32[{size}] parameter(0)\n{lines(step, 40)}"


def groups(counts):
    line = "y{0} = all-reduce(x), channel_id={0}, replica_groups=[1,{1}]<=[{1}], to_apply=sum\n"
    return SUM + X + "".join(line.format(*each) for each in enumerate(counts, 1))


def hollow(name):
    """A file of over 1 GiB that takes no room."""

    def make(folder):
        with (folder / name).open("wb") as file:
            file.truncate((1 << 30) + 1)
        return folder / name

    return make


def file(name, make):
    return lambda folder: write(folder, {name: make()}) / name


def claiming(count, size):
    data = zipped({f"module_{k}.m.before_optimizations.txt": " " * 0x1234 for k in range(count)})
    return data.replace(struct.pack("<I", 0x1234), struct.pack("<I", size))


def many_files():
    """Only the list, which is all that is read."""
    entry = struct.pack("<4s6H3I5H2I", b"PK\1\2", 20, 20, *[0] * 7, 10, *[0] * 6) + b"module_0.m"
    listed = entry * 500_001
    return listed + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 0xFFFF, 0xFFFF, len(listed), 0, 0)


load, compile, explore, simulate = explorer.load, explorer.compile, explorer.explore, explorer.simulate
NESTS, PARTS = "nest more than 64", "more than 4,000 parts"
# The reader; its source, or a function from a folder to that; and what the refusal says.
PAST_LIMITS = {
    "file": (load, hollow("a.hlo"), "limit of 1 GiB"),
    "file of PTX": (simulate, hollow("a.ptx"), "limit of 1 GiB"),
    "saved trace": (explore, hollow("a.json"), "limit of 1 GiB"),
    "brackets": (load, f"{X}y = abs(x), a={'{' * DEEP}{'}' * DEEP}", NESTS),
    "tuples": (load, f"x = {'(' * DEEP}{')' * DEEP} parameter(0)", NESTS),
    "inferred tuples": (load, "t0 = f32[] parameter(0)\n" + lines("t{1} = tuple(t{0})", 100), "nest 64 deep"),
    "operands": (load, f"{X}y = {'abs(' * DEEP}x{')' * DEEP}", NESTS),
    "brackets of a size": (load, f"x = f32[{'(' * DEEP}n{')' * DEEP}] parameter(0)", NESTS),
    "braces of PTX": (simulate, f".version 8.0\n.entry k() {'{' * DEEP}{'}' * DEEP}", "64"),
    "StableHLO": (load, f"module @m attributes {{a = {'[' * DEEP}{']' * DEEP}}} {{}}", "nest more than 512"),
    "JSON": (explore, file("a.json", lambda: "[" * DEEP + "]" * DEEP), "is not JSON"),
    "calls": (compile, calls(150), "nest more than 100"),
    "dimensions": (load, f"x = f32[{'1,' * 1000}1] parameter(0)", "at most 64 dimensions"),
    "array": (compile, f"x = f32[{2**40},{2**40}] parameter(0)", "larger than 2"),
    "parts of a tuple": (load, "t0 = f32[] parameter(0)\n" + lines("t{1} = tuple(t{0}, t{0})", 60), "1000000 parts"),
    "devices": (load, groups([2**40]), "1,048,576"),
    "devices in all": (load, groups(range(2**20 - 5, 2**20)), "all together 4,194,304"),
    "long size": (load, f"x = f32[{'n+' * DEEP}n] parameter(0)", "at most 400 characters"),
    "terms of a size": (load, f"x = f32[{lines('(a{0}+1)', 30, '*')}] parameter(0)", "64 terms"),
    "sizes in a dimension": (load, concatenation(2000), "at most 256 run-time sizes"),
    "written product": (load, f"x = f32[{lines('a{0}+1', 64, ',')}] parameter(0)", PARTS),
    "inferred product": (
        load,
        f"x = f32[{'?,' * 63}?] parameter(0)\ny = pad(x, f32[] constant(0)), padding={'1_1x' * 63}1_1",
        PARTS,
    ),
    "squared sum": (load, squares("n+m"), PARTS),
    "squared size": (load, squares("n"), PARTS),
    "copies": (load, calls(60, "f32[?]", again="c = f32[?] call(b), to_apply=c{0}"), "at most 200000 instructions"),
    "zip": (explore, file("a.zip", lambda: claiming(300, 500 << 20)), "limit of 64 GiB"),
    "stage of a zip": (explore, file("a.zip", lambda: claiming(1, 600 << 20)), "limit of 512 MiB"),
    "files of a zip": (explore, file("a.zip", many_files), "more files than the limit"),
}


def prepared(name, folder):
    read, source, cause = PAST_LIMITS[name]
    return read, source(folder) if callable(source) else source, cause
