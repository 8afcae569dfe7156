import json

import explorer
from tests.views import documents_of

LOOP = """
    fused { p = f32[4] parameter(0)  e = exponential(p), metadata={op_name="f/inner/exp"}  ROOT n = negate(e) }
    step { s = f32[4] parameter(0)  ROOT f = f32[4] fusion(s), kind=kLoop, calls=fused }
    test { s = f32[4] parameter(0)  ROOT go = pred[] constant(false) }
    ENTRY main { x = f32[4] parameter(0)  ROOT w = f32[4] while(x), body=step, condition=test }
"""


def test_each_computation_is_sent_once_with_what_its_ops_call():
    graph = json.loads(documents_of(explorer.explore(LOOP, target="interpreter")).read("graph/0"))
    names = [computation["name"] for computation in graph["computations"]]
    ops = {op[0]: op for computation in graph["computations"] for op in computation["ops"]}
    assert names[0] == "main" and sorted(names) == ["fused", "main", "step", "test"]
    assert [names[callee] for callee in ops["w"][6]] == ["test", "step"]
    assert graph["scopes"][ops["f"][4]] == ["f", "inner"]
    assert graph["kinds"][ops["f"][2]][3] == "exponential, negate"
    assert graph["kinds"][ops["w"][2]][5:7] == [None, None]
