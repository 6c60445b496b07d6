import os
import signal
import sys

import pytest

# These reach every kind of generated code. With GIBBOUS_THOROUGH set, all are guarded.
_GUARDED = {"sampling", "blocks", "nets", "fields", "predict", "test_divided_loops.py"}


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def guard_pages(request):
    """An access out of bounds then kills the process, with a traceback."""
    parts = request.path.relative_to(request.config.rootpath).parts
    is_wanted = os.environ.get("GIBBOUS_THOROUGH") or _GUARDED.intersection(parts)
    with pytest.MonkeyPatch.context() as patch:
        if is_wanted and sys.platform != "win32":
            import guard_pages

            guard_pages.install(patch)
        yield
