"""HTML that a notebook never saves. A front end may save any widget's state, so this travels in messages."""

from __future__ import annotations

from typing import Any

import anywidget
import traitlets


class UnsavedHTML(anywidget.AnyWidget):
    """For what shows the elements of an array."""

    _esm = """export default {
  render({ model, el }) {
    const show = ({ html }) => (el.innerHTML = html);
    model.on("msg:custom", show);
    model.send({});
    return () => model.off("msg:custom", show);
  },
};"""
    value = traitlets.Unicode()

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.on_msg(self._send_value)
        self.observe(self._send_value, "value")

    def _send_value(self, *_: object) -> None:
        self.send({"html": self.value})
