"""Generated code gives what the interpreter gives, for every op and type."""

import pytest

import explorer
from tests.cases import CASES


@pytest.mark.parametrize("target", ["cpu", "sim"])
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_agrees_with_the_interpreter(case, target):
    wanted = explorer.compile(case.text, "interpreter")(*case.inputs)
    case.check(explorer.compile(case.text, target)(*case.inputs), wanted)
