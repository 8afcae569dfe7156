"""Temporary folders last as long as they are needed, and no longer."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from explorer.base.errors import HloError
from explorer.system.scratch import Scratch
from tests.alive.processes import alone, children, only_linux, soon

pytestmark = pytest.mark.slow

HOLDER = """
import sys
from explorer.system.scratch import Scratch
kept = Scratch()
open(kept.path + "/weights", "w").close()
print(kept.path, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "a $folder; with -odd 'signs'").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def holder(temporary):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes, text=True, start_new_session=True) as process:
        process.file = Path(process.stdout.readline().strip("\n"), "weights")
        assert process.file.exists()
        yield process


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_process_leaves_nothing(holder, temporary, death):
    os.killpg(holder.pid, death)
    assert soon(lambda: not os.listdir(temporary))


@only_linux
def test_the_next_process_removes_what_is_abandoned_and_nothing_else(holder, temporary):
    (mine := temporary / "hlo-explorer-notes").mkdir()
    with Scratch():
        assert holder.file.exists()
    (shell,) = children(holder.pid)
    os.kill(shell, signal.SIGKILL)
    holder.kill()
    holder.wait()
    assert holder.file.exists()
    with Scratch():
        pass
    assert list(temporary.iterdir()) == [mine]


def test_another_users_folder_stays(temporary, monkeypatch):
    (theirs := temporary / "hlo-explorer-theirs").mkdir()
    (theirs / "in-use").touch()
    monkeypatch.setattr(os, "getuid", lambda: theirs.stat().st_uid + 1)
    with Scratch():
        assert theirs.exists()


def test_a_forked_child_removes_its_own_folders_and_not_its_parents(temporary):
    script = """
        import os, sys
        from explorer.system.scratch import Scratch
        kept = Scratch()
        if not os.fork():
            own = Scratch()
            sys.exit()
        os.wait()
        print(os.path.isdir(kept.path), len(os.listdir(os.environ["TMPDIR"])))
    """
    assert alone(script) == "True 1\n" and not os.listdir(temporary)


def test_a_temporary_folder_that_cannot_be_written_is_named(temporary):
    temporary.rmdir()
    with pytest.raises(HloError, match=r"(?s)cannot write to the temporary folder .*signs.*TMPDIR"):
        Scratch()
