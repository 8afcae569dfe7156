import pytest

from explorer.base.errors import HloError
from explorer.base.targets import CPU, CUDA, DEFAULT_GPU, SIM, TARGETS, Target, parse_targets


def test_a_target_prints_as_the_name_that_it_was_parsed_from():
    assert [str(Target.parse(name)) for name in TARGETS] == list(TARGETS)
    assert Target.parse("cuda:sm_80") == Target("cuda", "sm_80")


@pytest.mark.parametrize("name", ["tpu", "rocm:gfx90a", "cuda:sm_70", "unknown"])
def test_a_dump_can_hold_a_target_that_a_user_cannot_name(name):
    assert str(Target.recorded(name)) == name
    with pytest.raises(HloError, match="there is no target"):
        Target.parse(name)


def test_a_misspelt_target_gets_the_closest_name():
    with pytest.raises(HloError, match=r"Did you mean 'cuda:sm_90'.*cuda:sm_75 to cuda:sm_121"):
        Target.parse("cuda:sm90")


def test_the_simulator_is_no_real_gpu():
    assert DEFAULT_GPU.on_cuda and DEFAULT_GPU.capability == 90
    assert not SIM.on_cuda and not SIM.on_cpu and SIM.capability is None


def test_cuda_covers_every_nvidia_gpu_but_not_the_other_way_round():
    assert CUDA.covers(DEFAULT_GPU) and CUDA.covers(CUDA)
    assert not DEFAULT_GPU.covers(CUDA) and not CPU.covers(CUDA)


def test_a_list_of_targets_keeps_its_order_and_drops_repeats():
    assert parse_targets(["sim", "cpu", "sim"]) == [SIM, CPU]
    assert parse_targets(None) == []
    with pytest.raises(HloError, match="target must be a name"):
        parse_targets([])
