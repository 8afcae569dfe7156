"""The Jupyter server's extension: it answers the editor, which may have no kernel or a busy one. It opens no file."""

from __future__ import annotations

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

_WORKER = ThreadPoolExecutor(1, "hlo-explorer")


class _EditorHandler(APIHandler):
    """The other end is extension/src/lab/advice.ts."""

    auth_resource = "hlo-explorer"

    @web.authenticated
    @authorized
    async def post(self, question: str) -> None:
        body = self.get_json_body() or {}
        text, offset, variables = body.get("text"), body.get("offset", 0), body.get("variables", {})
        if not (isinstance(text, str) and isinstance(offset, int) and isinstance(variables, dict)):
            raise web.HTTPError(400, "The body needs a text.")
        answer = await asyncio.wrap_future(_WORKER.submit(_answer, question, text, offset, variables))
        await self.finish(json.dumps(answer))


def _answer(question: str, text: str, offset: int, variables: dict[str, str]) -> Any:
    from explorer.jupyter import editor  # not while the server starts

    if question == "faults":
        return editor.faults(text, variables)
    if question == "help":
        return editor.describe(text, offset, variables)
    return editor.completions(text[:offset])


def _load_jupyter_server_extension(server: Any) -> None:
    route = url_path_join(server.web_app.settings["base_url"], "hlo-explorer", "(faults|help|completions)")
    server.web_app.add_handlers(".*$", [(route, _EditorHandler)])


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
