"""One file for each thing that users ask: the methods of `Trace` that answer it, and the questions of its tab."""

from explorer.view.tabs import changes, cost, elements, kernels, memory, passes, values, what_if
from explorer.view.tabs import search as finding

QUESTIONS = {
    name: question
    for topic in (passes, finding, cost, kernels, memory, elements, values, changes, what_if)
    for name, question in topic.QUESTIONS.items()
}
