"""What the front end and the kernel send each other, by a widget's comm or by one of the JupyterLab extension."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict


class ActionMessage(TypedDict):
    """A run gets no reply, since the view's state tells how it goes. "store" asks for one step of that work."""

    action: Literal["run", "simulate", "store"]


class ReadMessage(TypedDict):
    action: Literal["read"]
    key: str


class OpenMessage(TypedDict):
    action: Literal["open"]
    module: NotRequired[str]  # another module of the dump; with none, the other compiler


class ExploreMessage(TypedDict):
    action: Literal["explore"]
    name: str  # of a file
    text: NotRequired[str]  # what the editor has of it


Message = ActionMessage | ReadMessage | OpenMessage | ExploreMessage


class Envelope(TypedDict):
    """The keys that the front end adds to a message, to recognise its reply."""

    id: str


class KernelReply(Envelope):
    """With no error, its one buffer holds the gzipped text."""

    error: NotRequired[str]


class SentAhead(TypedDict):
    """Its buffer holds the documents that the viewer will ask for first."""

    ahead: str  # the id of the view


class RunnerState(TypedDict):
    running: bool
    outcome: str  # the last run in a few words
    progress: tuple[str, float | None] | None  # what is being done, and the fraction done
    simulated: int  # goes up when the document "simulated" changes
    measured: int  # goes up when the document "measured" changes
    opened: int  # goes up when all documents change, to those of another compiler or module


class StateChange(TypedDict):
    state: RunnerState
