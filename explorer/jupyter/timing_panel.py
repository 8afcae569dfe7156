"""The panel under the viewer: runs the program, and shows its result, its times and the reference's verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from html import escape
from typing import Any

import ipywidgets
import numpy as np
import traitlets

from explorer.answers.checking import check
from explorer.answers.exploration import Exploration
from explorer.answers.profile import take_profile
from explorer.answers.timing import CpuTiming, Run, places_to_run, time_on_cpu, timed_run
from explorer.base import units
from explorer.base.errors import HloError
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.machines import why_no_gpu
from explorer.jupyter.gpu_table import MUTED, gpu_table
from explorer.jupyter.simulation import Simulation
from explorer.jupyter.spread_plot import spread_plot
from explorer.jupyter.subshells import stoppably
from explorer.jupyter.unsaved import UnsavedHTML
from explorer.record.sharing import shared_message
from explorer.view.documents import documents_of
from explorer.xla.compilation import XlaCompilation

_MOST_RESULTS = 6
_GOOD = "color:var(--jp-success-color1,#2e8b45)"
_BAD = "color:var(--jp-error-color1,#d32f2f)"
_CODE = "margin:0;font:11.5px/1.45 var(--jp-code-font-family,monospace);white-space:pre;overflow-x:auto"
_VERDICTS = {True: ("✓ ", _GOOD), False: ("✗ ", _BAD), None: ("", MUTED)}


class _Parts:
    def __init__(self, places: Sequence[str], has_cold: bool) -> None:
        self.summary = ipywidgets.HTML()
        self.plot = ipywidgets.HTML()
        self.kernels = ipywidgets.HTML(layout={"min_width": "0"})
        self.result = UnsavedHTML(layout={"min_width": "0"})
        self.target = ipywidgets.Dropdown(options=places, tooltip="Where to run", layout={"width": "130px"})
        self.cold = ipywidgets.Checkbox(
            description="Cold L2", tooltip="Empty the GPU's L2 cache before each timing", indent=False
        )
        self.cold.layout.width = "130px"
        self._has_cold = has_cold
        self.target.observe(lambda _: self._offer_cold(), "value")
        self._offer_cold()
        self.again = ipywidgets.Button(description="Run again", layout={"width": "130px"})
        self.offer = ipywidgets.Button(
            description="Run on the simulator", button_style="primary", layout={"display": "none", "width": "180px"}
        )
        controls = ipywidgets.VBox([self.target, self.cold, self.again], layout={"flex": "none"})
        words = ipywidgets.VBox([self.summary, self.offer], layout={"flex": "1 1 240px", "min_width": "0"})
        row = ipywidgets.HBox([words, self.plot, controls], layout={"flex_flow": "row wrap", "grid_gap": "8px"})
        frame = {"border": "1px solid var(--jp-border-color2,#8884)", "padding": "6px 8px", "margin": "6px 0 0"}
        self.box = ipywidgets.VBox([row, self.kernels, self.result], layout=frame)
        self.box.add_class("hlo-explorer-timing")

    def _offer_cold(self) -> None:
        self.cold.layout.display = "flex" if _is_gpu(self.target.value) and self._has_cold else "none"


class TimingPanel(traitlets.HasTraits):
    """Empty until the first run: its dozens of widgets would delay every view."""

    children = traitlets.Tuple()
    running = traitlets.Bool()
    outcome = traitlets.Unicode()  # the last run in a few words
    measured = traitlets.Int()  # how often the viewer's "measured" has changed

    def __init__(self, exploration: Exploration) -> None:
        super().__init__()
        self._documents, self._compilation, self._arguments = (
            documents_of(exploration),
            exploration.compilation,
            exploration.arguments,
        )
        self._taken = exploration.measurements
        self.measured = int("timing" in exploration.measurements)
        self.simulation = Simulation(self._documents, self._compilation, self._arguments)
        self._is_xla = isinstance(self._compilation, XlaCompilation)

    @cached_property
    def parts(self) -> _Parts:
        parts = _Parts(places_to_run(self._compilation), has_cold=not self._is_xla)
        parts.again.on_click(lambda _: stoppably(self.run))
        parts.offer.on_click(lambda _: stoppably(self._run_on_simulator))
        return parts

    def run(self) -> None:
        target = self.parts.target.value
        self.running = self.parts.again.disabled = True
        self.parts.summary.value = self.parts.summary.value or f'<span style="{MUTED}">Compiling and running…</span>'
        self.children, self.parts.offer.layout.display = (self.parts.box,), "none"
        try:
            if target == "sim":
                self._show(self.simulation.run())
            elif _is_gpu(target) and not self._is_xla and (missing := why_no_gpu(self._compilation.options)):
                self._fail(str(missing))
                self.parts.offer.layout.display = "block"
            else:
                self._measure(target)
        except HloError as error:
            self._fail(str(error))
        except BaseException as error:
            self._fail(f"The run stopped: {error!r}")
            raise
        finally:
            self.running = self.parts.again.disabled = False

    def _measure(self, target: str) -> None:
        run = timed_run(self._compilation, target, self._arguments, self.parts.cold.value)
        self._taken["timing"] = take_profile(self._compilation, run)
        self.measured += 1
        self._show(run)

    def _run_on_simulator(self) -> None:
        self.parts.target.value = "sim"
        self.parts.summary.value = ""
        self.run()

    def _show(self, run: Run) -> None:
        self.parts.plot.value = spread_plot(run.seconds) if run.seconds else ""
        self.parts.result.value = _results(run.result)
        # The reference is far slower, so the time is shown while it works.
        self.parts.summary.value = _summary(run, "Checking against the reference…", MUTED)
        self.parts.kernels.value = gpu_table(run.gpu, run.median, self._on_cpu(run)) if run.gpu else ""
        verdict = check(self._compilation, run)
        mark, style = _VERDICTS[verdict.agrees]
        self.parts.summary.value = _summary(run, f"{mark}{verdict.without_elements}", style)
        if verdict.summary != verdict.without_elements:  # a notebook may save the summary, but not the result
            self.parts.result.value = f"<div>{escape(verdict.summary)}</div>{self.parts.result.value}"
        self.outcome = f"{_headline(run)}{' on made-up data' if run.made_up else ''} · {mark}{verdict.word}"

    def _on_cpu(self, run: Run) -> CpuTiming | HloError:
        assert isinstance(self._compilation, ExplorerCompilation)
        try:
            return time_on_cpu(self._compilation, run.arguments)
        except HloError as error:  # as for arguments that lie on the GPU
            return error

    def _fail(self, message: str) -> None:
        message = shared_message(message)
        self.parts.summary.value = f'<pre role="alert" style="{_CODE};white-space:pre-wrap">{escape(message)}</pre>'
        self.parts.plot.value = self.parts.kernels.value = self.parts.result.value = ""
        self.outcome = f"Not run: {message.splitlines()[0]}"


def _is_gpu(target: str) -> bool:
    return target.startswith("cuda")


def _headline(run: Run) -> str:
    return units.duration(run.median) if run.seconds else "Simulated"


def _method(run: Run) -> str:
    count = len(run.seconds)
    if not count:
        return "in full. The simulator gives no time."
    runs = "one measured run" if count == 1 else f"median of {count:,} measured runs"
    if not run.gpu:
        return f"{runs} on {run.target}"
    return f"{runs} on {run.gpu.device}, with a {'cold' if run.gpu.cold else 'warm'} L2 cache and without transfers"


def _summary(run: Run, verdict: str, style: str) -> str:
    data = f"Made-up data (seed {run.seed}): {run.made_up}." if run.made_up else ""
    return (
        f'<div style="line-height:1.5"><b style="font-size:19px">{_headline(run)}</b>'
        f' <span style="{MUTED}">{escape(_method(run))}</span>'
        f'<div style="{style};font-weight:600">{escape(verdict)}</div>'
        f'<div style="{MUTED}">{escape(data)}</div></div>'
    )


def _results(result: Any) -> str:
    arrays = list(_named_arrays(result, "result"))
    texts = []
    for name, array in arrays[:_MOST_RESULTS]:
        values = np.array2string(array, threshold=24, edgeitems=2, precision=4, max_line_width=110, prefix="  ")
        texts.append(f"{name}: {array.dtype}{list(array.shape)}\n  {values}")
    if len(arrays) > _MOST_RESULTS:
        texts.append(f"and {len(arrays) - _MOST_RESULTS} more arrays")
    text = escape("\n".join(texts))
    return f'<pre style="{_CODE};max-height:150px">{text}</pre>'


def _named_arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    if isinstance(value, tuple):
        for index, element in enumerate(value):
            yield from _named_arrays(element, f"{name}[{index}]")
    else:
        yield name, np.asarray(value)
