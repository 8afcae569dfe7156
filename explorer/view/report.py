"""The viewer and all of its documents as one HTML file that needs no network."""

from __future__ import annotations

import base64
import html
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

from explorer.answers.exploration import Exploration
from explorer.base.errors import HloError
from explorer.base.files import replacing
from explorer.system.collector import collector_paused
from explorer.view import assets
from explorer.view.documents import Documents, documents_of, pack
from explorer.view.snapshot import Snapshot

# In characters of a stage's document. The records are half of it once it is packed, and their lines stay, empty.
_LONGEST_WITH_DEBUG_RECORDS = 5_000_000
_DEBUG_USE, _DEBUG_RECORD = re.compile(r", !dbg ![0-9]++"), re.compile(r'\["![0-9]++ = !DILocation[^"\\]*+')
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'wasm-unsafe-eval' blob:; style-src 'unsafe-inline'; img-src data:"
)
_PAGE = """\
<!doctype html>
<!-- The scripts in this file hold {libraries}. Their licences are under About. -->
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>{title} · HLO Explorer</title>
<script type="application/json" id="documents">{documents}</script>
</head>
<body>
<noscript>This report needs JavaScript.</noscript>
<script>{start}</script>
</body>
</html>
"""


class ReportEntry(TypedDict, total=False):
    data: str  # the document, gzipped and in base 64
    error: str  # or else why it is not there


@collector_paused()
def render(documents: Documents, source: bool | None = None, values: bool = False, paths: bool = False) -> str:
    start = assets.script("report.js")
    snapshot = Snapshot(documents, source, values, paths)
    left_out = {key: f"This report leaves out {what}" for key, what in snapshot.too_slow().items()}
    packed: dict[str, ReportEntry] = {key: {"error": note} for key, note in left_out.items()}
    llvm = {f"text/{n}" for n, stage in enumerate(snapshot.record.stages) if stage.kind == "llvm"}
    packing = {}
    with ThreadPoolExecutor(1) as packer:
        for key in [key for key in (*snapshot.documents.keys, *snapshot.answers()) if key not in packed]:
            try:
                document = snapshot.read(key)
            except HloError as error:
                packed[key] = {"error": str(error)}
                continue
            if key in llvm and len(document) > _LONGEST_WITH_DEBUG_RECORDS:
                document = _DEBUG_RECORD.sub('["', _DEBUG_USE.sub("", document))
                left_out[key] = "This report leaves out the debug locations of its LLVM IR. The links are kept."
            packing[key] = packer.submit(_packed, document)
    packed |= {key: future.result() for key, future in packing.items()}
    packed["about"] = _packed(json.dumps(snapshot.about(list(left_out.values()))))
    packed[assets.NOTICES] = _packed(assets.script(assets.NOTICES))
    return _PAGE.format(
        policy=_POLICY,
        libraries=", ".join(assets.libraries()),
        title=html.escape(documents.record.module.name),
        documents=json.dumps(packed).replace("<", "\\u003c"),
        start=start,
    )


def _packed(document: str) -> ReportEntry:
    return {"data": base64.b64encode(pack(document)).decode()}


def save(
    exploration: Exploration, path: Path, source: bool | None = None, values: bool = False, paths: bool = False
) -> None:
    with replacing(path) as file:
        file.write(render(documents_of(exploration), source, values, paths).encode())
