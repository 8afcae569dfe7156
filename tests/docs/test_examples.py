"""Every example in the docs runs, and prints what its page shows."""

import pytest

from tests.docs.examples import Session, complaint, matches
from tests.docs.pages import PAGES, blocks, runs, title

WITH_EXAMPLES = [page for page in PAGES if any(map(runs, blocks(page.read_text("utf-8"))))]


def complaints(text, folder):
    with Session(folder) as session:
        return [problem for block, outcome in session.outcomes(text) if (problem := complaint(block, outcome))]


@pytest.mark.jupyter
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=title)
def test_the_examples_of_a_page_run(page, tmp_path):
    if found := complaints(page.read_text("utf-8"), tmp_path):
        pytest.fail("\n".join(found), pytrace=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<!-- file: a -->\n```text\nhello\n```\n\n```sh\ncat a\n```\n\n```text\nhello\n```", []),
        ("```sh\necho 1\n```\n\n```text\n2\n```", ["line 5 shows:\n2\nbut the output is:\n1\n"]),
        ("```sh\necho 1\n```\n\nProse.\n\n```text\n2\n```", []),
        ("```sh\nfalse\ntrue\n```", ["line 1 failed:\n"]),
        ("<!-- fails -->\n```sh\ntrue\n```", ["line 2 did not fail:\n"]),
        ("<!-- not run: it is wrong -->\n```sh\nfalse\n```", []),
    ],
)
def test_the_runner_notices_a_wrong_example(text, expected, tmp_path):
    assert complaints(text, tmp_path) == expected


def test_times_and_elisions_are_not_compared():
    assert matches("fusion.1  1.2 ms\n...\n4 kB", "fusion.1 830 µs\nfusion.2 9 µs\n4 kB\n")
    assert not matches("fusion.1  1.2 ms\n...\n4 kB", "fusion.1 830 µs\nfusion.2 9 µs\n8 kB\n")
