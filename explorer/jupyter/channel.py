"""The kernel's end of the comms that the JupyterLab extension opens. The other is extension/src/lab/channel.ts.

They carry the widget's requests, and two more: one fills an output's stored part, and one explores a file.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import comm
from IPython.core.getipython import get_ipython

from explorer.api.explore import explore
from explorer.jupyter.subshells import hear_interrupts
from explorer.jupyter.widget import STATE, VIEWS, Explorer, answer
from explorer.sources.text import load_text
from explorer.view import stored
from explorer.view.documents import Documents
from explorer.view.first_look import first_look


def listen() -> None:
    comm.get_comm_manager().register_target("hlo-explorer", _open)
    hear_interrupts()


def _open(link: Any, opening: dict[str, Any]) -> None:
    _Channel(link, opening)  # the comm keeps it


class _Channel:
    def __init__(self, link: Any, opening: dict[str, Any]) -> None:
        self._link = link
        self._explorer: Explorer | None = None
        self._storing: Iterator[stored.Bundle | None] | None = None
        self._stored: tuple[object, ...] = ()
        link.on_msg(lambda message: self._answer(message["content"]["data"]))
        link.on_close(lambda _: self._detach())
        self._view = opening["content"]["data"].get("view")  # none for a file, whose view is this channel's own
        if explorer := VIEWS.get(self._view):
            self._attach(explorer)
        elif self._view:  # its cell has run again
            link.close()

    def send(self, reply: dict[str, Any], buffers: Sequence[bytes] = ()) -> None:
        self._link.send(reply, buffers=list(buffers))

    def _attach(self, explorer: Explorer) -> None:
        self._explorer = explorer
        explorer.viewer.observe(self._tell, STATE)
        explorer.viewer.observe(self._hang_up, "comm")
        self._tell()

    def _detach(self) -> None:
        if self._explorer:
            self._explorer.viewer.unobserve(self._tell, STATE)
            self._explorer.viewer.unobserve(self._hang_up, "comm")
            if not self._view:
                self._explorer.close()

    def _hang_up(self, _change: object) -> None:
        """The view was closed. A page that was reloaded never closes its end, which would keep the view."""
        self._link.close()

    def _tell(self, _change: object = None) -> None:
        assert self._explorer
        self.send({"state": {name: getattr(self._explorer.viewer, name) for name in STATE}})

    def _answer(self, request: dict[str, Any]) -> None:
        if request["action"] == "explore":
            answer(self, request, self._explore)
        elif request["action"] == "store":
            answer(self, request, self._store)
        elif self._explorer:
            self._explorer._answer(self, request, [])

    def _explore(self, request: dict[str, Any]) -> str:
        """Takes the file's name and, if the editor has it, its text. Gives the build of the viewer that suits."""
        name, text = request["name"], request.get("text")
        exploration = first_look(explore(Path(name) if text is None else load_text(text, None, name))._exploration)
        if self._explorer:
            self._explorer.show(exploration, forget=True)
        else:
            self._attach(Explorer(exploration))
        assert self._explorer
        return self._explorer.viewer.build

    def _store(self, _request: dict[str, Any]) -> str:
        """Takes one step, and gives the bundle after the last."""
        assert self._explorer
        documents = self._explorer.documents
        # Comms may be answered while a cell runs, and this work would slow the cell and spoil its timings.
        if (shell := get_ipython()) and shell.displayhook.exec_result:
            return '"later"'
        if self._storing is None:
            if self._stored == _progress(documents):
                return '"unchanged"'
            self._stored, self._storing = (
                _progress(documents),
                stored.in_steps(documents, self._explorer.viewer.outcome),
            )
        steps, self._storing = self._storing, None
        if bundle := next(steps):
            return json.dumps(bundle)
        self._storing = steps
        return '"more"'


def _progress(documents: Documents) -> tuple[object, ...]:
    """Changes when there is more to store."""
    opened = sum("lines" in vars(stage) for stage in documents.record.stages) if stored.is_large(documents) else None
    pair = documents.exploration.comparison
    measured = documents.simulated, json.dumps(documents.exploration.measurements), pair and pair.has_run
    return documents, measured, documents.reasons_wait, opened
