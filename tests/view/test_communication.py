"""What the view is told of collectives and shardings is also there with no kernel."""

import json

import explorer
from explorer.api.trace import exploration_of
from explorer.view.documents import documents_of
from explorer.view.snapshot import Snapshot

LOOP = """HloModule step, is_scheduled=true, num_partitions=4
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
again { s = f32[100] parameter(0)  ROOT go = pred[] custom-call(s), custom_call_target="go" }
body { t = f32[100] parameter(0)
  ROOT sum = f32[100] all-reduce(t), replica_groups={{0,1},{2,3}}, channel_id=2, use_global_device_ids=true, to_apply=add }
ENTRY main_spmd {
  x = f32[25] parameter(0), sharding={devices=[4]<=[4]}
  all = f32[100] all-gather(x), dimensions={0}, replica_groups={{0,1,2,3}}, channel_id=1, use_global_device_ids=true
  ROOT loop = f32[100] while(all), condition=again, body=body
}"""  # noqa: E501


def stored(trace, question):
    snapshot = Snapshot(documents_of(exploration_of(trace)))
    return [json.loads(snapshot.read(key))["answer"] for key in snapshot.answers(question)]


def test_a_saved_trace_keeps_the_answers_and_a_loop_of_unknown_length_leaves_a_total_open(tmp_path):
    explorer.explore(LOOP).save(tmp_path / "trace.json")
    trace = explorer.explore(tmp_path / "trace.json")
    (found,) = stored(trace, "communication")
    assert (found["total"], found["devices"]) == (None, 4) and found["whyNoTotal"]
    assert found["byKind"] == [["all-gather", 3 * 100, False], ["all-reduce", 0, True]]
    assert [name for name, *_ in found["byAxis"]] == ["groups of 4", "groups of 2"]
    (known,) = (kind for kind in stored(trace, "shardings")[0]["kinds"] if not isinstance(kind, str))
    assert (known["globalShape"], known["localShape"], known["isLocal"]) == ("f32[100]", "f32[25]", True)


def test_a_program_of_one_device_stores_neither():
    trace = explorer.explore("x = f32[8] parameter(0)  y = negate(x)", target="cpu")
    assert stored(trace, "communication") == stored(trace, "shardings") == []
