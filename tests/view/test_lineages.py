from explorer.base.provenance import Lineage
from explorer.view.lineages import LineageTable


def test_parents_are_numbered_first_however_deep():
    lineage = Lineage("first")
    for _ in range(5000):
        lineage = Lineage("next", (lineage, lineage))
    table = LineageTable()
    assert table.number(lineage) == 5000
    assert all(parent < entry["id"] for entry in table.entries for parent in entry["parents"])


def test_a_stage_brings_the_lineages_that_the_overview_lacks():
    known = Lineage("known")
    table = LineageTable()
    table.number(known)
    table.in_overview = 1
    table.number(Lineage("of another stage", (known,)))
    late = table.number(Lineage("late", (Lineage("between", (known,)),)))
    assert [entry["name"] for entry in table.beyond_overview([0, late])] == ["between", "late"]
