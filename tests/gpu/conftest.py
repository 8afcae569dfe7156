import pytest

from explorer.base.options import Options
from explorer.runtime.cuda.discovery import why_no_gpu


@pytest.fixture(autouse=True, scope="module")
def needs_a_gpu():
    if missing := why_no_gpu(Options()):
        pytest.skip(missing.cause)
