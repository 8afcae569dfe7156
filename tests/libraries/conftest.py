import pytest

from tests.libraries.programs import PROGRAMS


@pytest.fixture(params=PROGRAMS)
def program(request):
    """Each program in turn, with arguments of its own."""
    return PROGRAMS[request.param]()
