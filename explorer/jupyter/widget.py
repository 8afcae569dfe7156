"""The explorer in a notebook: the viewer, which fetches what it shows from the kernel, above the timing panel."""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.core.getipython import get_ipython

from explorer.answers.exploration import Exploration
from explorer.base.errors import HloError
from explorer.jupyter import reruns
from explorer.jupyter.simulation import Simulation
from explorer.jupyter.subshells import stoppably
from explorer.jupyter.timing_panel import TimingPanel
from explorer.view import assets, report, stored
from explorer.view.documents import Documents, pack
from explorer.view.first_look import FirstLook
from explorer.view.questions import Listener

STATE = ("running", "outcome", "progress", "simulated", "measured", "opened")
VIEWS: weakref.WeakValueDictionary[str, Explorer] = weakref.WeakValueDictionary()
"""By the id of the widget that an output names."""


class Viewer(anywidget.AnyWidget):
    """The other end is extension/src/widget.ts."""

    _esm = assets.script("widget.js")
    build = traitlets.Unicode().tag(sync=True)
    running = traitlets.Bool().tag(sync=True)
    outcome = traitlets.Unicode().tag(sync=True)
    progress = traitlets.Any(None).tag(sync=True)
    simulated = traitlets.Int().tag(sync=True)
    measured = traitlets.Int().tag(sync=True)
    opened = traitlets.Int().tag(sync=True)


class Explorer(Listener):
    def __init__(self, exploration: Exploration) -> None:
        self._links: list[Any] = []
        self._make_widgets(exploration)

    def _make_widgets(self, exploration: Exploration) -> None:
        self.viewer = Viewer(build=assets.build_id())
        self.viewer.on_msg(self._answer)
        self._below = ipywidgets.VBox()  # the JupyterLab extension draws the viewer itself, and shows only this
        self._box = ipywidgets.VBox([self.viewer, self._below])
        VIEWS[self._box.model_id] = self
        self._panels: dict[Exploration, TimingPanel] = {}
        self._show(exploration)

    @property
    def simulation(self) -> Simulation:
        return self.panel.simulation

    @property
    def documents(self) -> Documents:
        return self._exploration.documents

    def open(self, module: str | None = None) -> None:
        """Replaces the view with that of another module of the dump or, with none, of the other compiler."""
        self.show(self._exploration.switched() if module is None else self._exploration.chosen(module))

    def show(self, exploration: Exploration, forget: bool = False) -> None:
        """`forget`: the view will not go back to its earlier explorations."""
        if forget:
            self._panels.clear()
        self._show(exploration)
        self.viewer.opened += 1

    def close(self) -> None:
        """ipywidgets keeps an open widget for ever, and with it the trace. To display it again makes new ones."""
        widgets = [self._box, *(child for panel in self._panels.values() for child in panel.children)]
        for widget in widgets:
            parts = (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None))
            widgets += [part for part in parts if isinstance(part, ipywidgets.Widget)]
        for widget in widgets:
            widget.close()

    def progress(self, doing: str, fraction: float | None = None) -> None:
        self.viewer.progress = (doing, fraction)

    def measured(self) -> None:
        self.panel.measured += 1

    def _show(self, exploration: Exploration) -> None:
        if exploration not in self._panels:
            self._panels[exploration] = TimingPanel(exploration)
        self._exploration, self.panel = exploration, self._panels[exploration]
        for link in self._links:
            link.unlink()
        sources = {self.panel: ("running", "outcome", "measured"), self.simulation: ("progress", "simulated")}
        self._links = [
            ipywidgets.dlink((source, name), (self.viewer, name)) for source, names in sources.items() for name in names
        ]
        self._links.append(ipywidgets.dlink((self.panel, "children"), (self._below, "children")))

    def mimebundle(self) -> dict[str, Any]:
        """For a front end that is there to ask for the rest."""
        from explorer.jupyter import channel  # it is built on this module

        channel.listen()
        reruns.note_display(self)
        if self._box.comm is None:  # as after ipywidgets' close_all
            self._make_widgets(self._exploration)
        bundle = {**self._box._repr_mimebundle_(), **stored.provisional(self.documents)}
        bundle[stored.MIME]["live"] = {"build": self.viewer.build, "below": self._below.model_id}
        self._send_ahead()
        return bundle

    def _send_ahead(self) -> None:
        """What the viewer will ask for first. The extension overhears it, which saves four round trips."""
        documents: dict[str, str] = {}
        for key in self.documents.first_keys():
            with contextlib.suppress(HloError):  # the viewer will ask, and be told why
                documents[key] = self.documents.read(key)
        self.viewer.send({"ahead": self._box.model_id}, [pack(json.dumps(documents))])

    def run_before_display(self) -> None:
        """The viewer cannot start while a cell runs, so the cell's own output shows the simulator's progress."""
        from IPython.display import display

        if "sim" not in self.documents.record.targets:
            self.panel.run()
            return
        output = display({"text/html": ""}, raw=True, display_id=True)  # type: ignore[no-untyped-call]

        def show(change: Any) -> None:
            output.update({"text/html": _progress_bar(*change.new) if change.new else ""}, raw=True)

        self.simulation.observe(show, "progress")
        try:
            self.panel.run()
            if not self.simulation.simulated:
                self.simulation.count()
        finally:
            self.simulation.unobserve(show, "progress")

    def _answer(self, asker: Any, request: dict[str, Any], _buffers: list[bytes]) -> None:
        if request["action"] == "run":
            stoppably(self.panel.run)
        elif request["action"] == "simulate":
            stoppably(self.simulation.count)
        else:
            try:
                answer(asker, request, self._reply)
            finally:
                self.viewer.progress = None

    def _reply(self, request: dict[str, Any]) -> str:
        if request["action"] == "open":
            self.open(request.get("module"))
            return ""
        key = request["key"]
        if key == "report.html":
            return report.render(
                (self._exploration.whole if isinstance(self._exploration, FirstLook) else self._exploration).documents
            )
        return self.documents.read(key, self)


def answer(asker: Any, request: dict[str, Any], make: Callable[[dict[str, Any]], str]) -> None:
    """`asker` is the widget or the channel that the request came through."""
    reply = {"id": request["id"]}
    try:
        text = stoppably(partial(make, request))
    except HloError as error:
        asker.send({**reply, "error": str(error)})
    except BaseException as error:
        # With no reply, the pane would wait for ever.
        asker.send({**reply, "error": f"HLO Explorer stopped while making this: {error!r}"})
        raise
    else:
        asker.send(reply, [pack(text)])


def mimebundle(exploration: Exploration, view: Callable[[], Explorer]) -> dict[str, Any]:
    """How a trace displays. Where nobody watches, as under nbclient, nobody will ask for the stored part later."""
    shell: Any = get_ipython()
    reruns.note_display()
    if shell and "text/html" not in shell.display_formatter.active_types:
        return {}
    if _is_watched(shell):
        return view().mimebundle()
    # A view is not made for nothing, since nbclient would save the state of all its widgets.
    outcomes = (made.viewer.outcome for made in VIEWS.values() if made.documents is exploration.documents)
    return stored.complete(exploration.documents, next(outcomes, ""))


def _is_watched(shell: Any) -> bool:
    """A front end with a person at it takes input. Voilà takes none, but shows widgets."""
    if not hasattr(shell, "kernel"):
        return False
    is_voila = os.environ.get("SERVER_SOFTWARE", "").startswith("voila")
    return is_voila or bool(shell.kernel.get_parent().get("content", {}).get("allow_stdin", True))


def _progress_bar(doing: str, fraction: float | None) -> str:
    value = "" if fraction is None else f' value="{fraction:.3f}"'
    return f"<label><progress{value}></progress> {doing}</label>"
