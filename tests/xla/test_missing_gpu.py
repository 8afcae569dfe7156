"""XLA on a machine that lacks the GPU which is asked for."""

import pytest

from explorer import explore
from explorer.base.options import Options
from explorer.runtime.cuda.discovery import why_no_gpu


def test_text_for_a_missing_gpu_is_no_crash():
    if not why_no_gpu(Options()):
        pytest.skip("there is a GPU")
    (problem,) = explore("x = f32[4] parameter(0)\nROOT y = sine(x)", compiler="xla", target="cuda").problems
    assert problem.cause.startswith("JAX has no device for cuda") and "cuda:sm_90" in problem.hint
