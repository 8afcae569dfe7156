"""Runs the examples of a page as a reader would: Python in a Jupyter kernel and commands in bash, in one folder.

`python -m tests.docs.examples PAGE...` writes the real output into each output block that varies or does not match.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from jupyter_client.manager import run_kernel

from tests.docs.pages import blocks, runs

TIME_LIMIT = 300
TIME_OR_RATE = re.compile(r"\d[\d.,]* ?(?:[nµm]?s|[kMGT]?(?:B|FLOP)/s)\b")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Outcome(NamedTuple):
    output: str
    failed: bool


class Session(ExitStack):
    """What the examples of one page share: a folder, and a kernel once Python is needed."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "IPYTHONDIR": str(folder / ".ipython"),
            "PYTHONUNBUFFERED": "1",
            "COLUMNS": "110",
        }
        self._environment.pop("JAX_NUM_CPU_DEVICES", None)

    def outcomes(self, page_text):
        for block in blocks(page_text):
            if name := block.markers.get("file"):
                (self._folder / name).write_text(block.text, encoding="utf-8")
            elif runs(block):
                yield block, (self._python if block.language == "python" else self._shell)(block.text)

    @cached_property
    def _kernel(self):
        return self.enter_context(run_kernel(cwd=str(self._folder), env=self._environment, startup_timeout=TIME_LIMIT))

    def _python(self, code):
        parts = []

        def collect(message):
            content = message["content"]
            if content.get("name") == "stdout":
                parts.append(content["text"])
            elif shown := content.get("data", {}).get("text/plain"):
                parts.append(shown + "\n")
            elif message["msg_type"] == "error":
                parts.append(f"{content['ename']}: {content['evalue']}\n")

        reply = self._kernel.execute_interactive(
            code, output_hook=collect, allow_stdin=False, stop_on_error=False, timeout=TIME_LIMIT
        )
        return Outcome(COLOUR.sub("", "".join(parts)), reply["content"]["status"] != "ok")

    def _shell(self, script):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=TIME_LIMIT,
        )
        return Outcome(done.stdout, done.returncode != 0)


def matches(shown, output):
    """Spacing, the length of a table's rules, times and rates do not count, and `...` stands for any text."""

    def plain(text):
        return " ".join(TIME_OR_RATE.sub("TIME", re.sub("─+", "─", text)).split())

    pattern = ".*".join(re.escape(plain(part)) for part in shown.split("..."))
    return re.fullmatch(pattern, plain(output)) is not None


def is_current(shown, output):
    return bool(shown.text and output) if "varies" in shown.markers else matches(shown.text, output)


def complaint(block, outcome):
    """What is wrong with an example, or None."""
    if outcome.failed != ("fails" in block.markers):
        return f"line {block.start + 1} {'failed' if outcome.failed else 'did not fail'}:\n{outcome.output}"
    if block.output and not is_current(block.output, outcome.output):
        return f"line {block.output.start + 1} shows:\n{block.output.text}but the output is:\n{outcome.output}"
    return None


def update(page):
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, Session(Path(folder)) as session:
        outcomes = list(session.outcomes(text))
    lines = text.splitlines()
    for block, outcome in reversed(outcomes):
        shown = block.output
        if outcome.failed != ("fails" in block.markers):
            print(f"{page}, {complaint(block, outcome)}")
        elif shown and ("varies" in shown.markers or not matches(shown.text, outcome.output)):
            lines[shown.start + 1 : shown.end - 1] = map(str.rstrip, outcome.output.splitlines())
    page.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        update(Path(argument))
