"""A file for each tab of the viewer, with the questions that it puts. Answers are stored in this order."""

from explorer.view import detour, first_look, runs, shardings
from explorer.view.questions import needing_hlo
from explorer.view.tabs import (
    changes,
    communication,
    elements,
    findings,
    kernels,
    memory,
    mesh,
    passes,
    programs,
    summary,
    timeline,
    timing,
    values,
    what_if,
)

_NEEDING_HLO = (passes, memory, communication, shardings, elements, values, what_if)

QUESTIONS = {
    name: needing_hlo(question) if topic in _NEEDING_HLO else question
    for topic in (
        summary,
        findings,
        passes,
        first_look,
        runs,
        timing,
        timeline,
        kernels,
        memory,
        communication,
        shardings,
        elements,
        values,
        changes,
        what_if,
        mesh,
        programs,
        detour,
    )
    for name, question in topic.QUESTIONS.items()
}
