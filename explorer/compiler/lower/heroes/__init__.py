"""The code of the ops that shape a kernel of their own. One family a file, as in `plan/heroes/`."""

from importlib import import_module

for _family in (
    "movement",
    "contraction",
    "dot_packed",
    "dot_thin",
    "dot_library",
    "dot_gpu",
    "linear_algebra",
    "scatter",
    "select_and_scatter",
    "scan",
    "sort",
    "sort_network",
    "sort_gpu",
):
    import_module(f"{__name__}.{_family}")
