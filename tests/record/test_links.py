"""Every stage leads back to the input."""

import re

import pytest

import explorer
from explorer.runtime.cuda import toolkit
from tests.programs import SPINE, module, workload

IS_INSTRUCTION = {
    "llvm": re.compile(r"  (%|store |br |ret |call |tail call )").match,
    "ptx": re.compile(r"\s+[a-z@].*;").match,
    "asm": re.compile(r"\s+[a-z]").match,
}


def instructions(stage):
    return [(k, text) for k, text in enumerate(stage.text.splitlines(), 1) if IS_INSTRUCTION[stage.kind](text)]


@pytest.mark.parametrize("name", SPINE)
def test_most_instructions_have_an_origin(name):
    trace = explorer.explore(workload(name))
    known = {op.name for computation in trace.module.computations for op in computation.instructions}
    stages = [stage for stage in trace.stages if stage.kind in IS_INSTRUCTION]
    assert {stage.kind for stage in stages} == IS_INSTRUCTION.keys()
    for stage in stages:
        origins = [stage.origins(line) for line, _ in instructions(stage)]
        assert frozenset().union(*origins) <= known
        assert sum(map(bool, origins)) >= (0.75 if stage.kind == "asm" else 0.9) * len(origins), stage


def test_the_lines_of_a_tanh_name_the_tanh_alone():
    for stage in explorer.explore(workload("gelu")).stages:
        if stage.kind in IS_INSTRUCTION:
            naming = [stage.origins(line) for line, _ in instructions(stage) if "tanh.1" in stage.origins(line)]
            assert set(naming) == {frozenset(["tanh.1"])}, stage


@pytest.mark.skipif(toolkit.find_program("ptxas") is None, reason="ptxas is not installed")
@pytest.mark.parametrize("name", SPINE)
def test_ptxas_accepts_the_ptx(name):
    (ptx,) = [stage for stage in explorer.explore(workload(name), target="cuda:sm_90").stages if stage.kind == "ptx"]
    assert len(toolkit.assemble(ptx.text, "sm_90").kernels) == ptx.text.count(".entry") > 0


def test_a_module_that_cannot_be_compiled_keeps_its_input_stage():
    text = module("x = f32[4] parameter(0)", "ROOT y = f32[4] stochastic-thing(x)")
    assert [stage.name for stage in explorer.explore(text).stages] == ["input"]
    with pytest.raises(explorer.HloError, match="stochastic-thing can be drawn, but not compiled") as caught:
        explorer.compile(text)
    assert caught.value.line == 6


def test_awkward_names_stay_names():
    text = module("%entry = f32[4] parameter(0)", "%a-b.task = sine(%entry)", "ROOT %task = add(%a-b.task, %entry)")
    for stage in explorer.explore(text).stages:
        assert any(stage.origins(line + 1) for line in range(len(stage.lines))), stage
