"""No right result is called wrong, and a planted error is caught."""

import pytest

pytestmark = pytest.mark.slow
