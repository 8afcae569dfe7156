"""Launch sizes as XLA's GPU code tells them."""

import pytest

import explorer
from explorer.base.provenance import Lineage
from explorer.record.record import Kernel, Record
from explorer.record.stage import Line, Stage
from explorer.xla.dump.launches import read_launches

BLOCK = "i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()"


@pytest.mark.parametrize(
    ("llvm", "blocks"),
    [
        ([f"  %b = tail call {BLOCK}, !range !2", "!12 = !{i32 0, i32 64}", "!2 = !{i32 0, i32 300}"], 300),
        ([f"  %b = tail call range(i32 0, 7) {BLOCK}"], 7),
        ([f"  %b = tail call {BLOCK}"], None),
        (["  ret void"], 1),
        ([], None),
    ],
)
def test_blocks_are_known_only_where_the_code_bounds_them(llvm, blocks):
    def stage(name, kind, texts):
        return Stage(name, kind, "cuda:sm_90", lambda: [Line(text, kernel="k") for text in texts])

    ptx = [".reqntid 32, 2, 1", "ld.global.nc.v4.b32 {%r1, %r2, %r3, %r4}, [%rd1];"]
    stages = [stage("llvm-optimised", "llvm", llvm), stage("ptx", "ptx", ptx)]
    kernels = [Kernel("k", Lineage("k"), 0, 0, {})]
    record = Record(explorer.load("x = f32[] parameter(0)"), ["cuda:sm_90"], stages, kernels, compiler="xla")
    (launch,) = read_launches(record, "cuda:sm_90")
    assert (launch["lanes"], launch["tasks"], launch["threads"]) == (4, blocks, 64)
