import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the test workers already fill the cores
os.environ.setdefault("MPLBACKEND", "agg")  # no test opens a window
os.environ.setdefault("BLOCKIDENT_CACHE", str(Path(__file__).parent.parent / "build" / "cache"))

# A shell ignores Ctrl-C for a job in the background, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

gc.set_threshold(100_000, 50)  # numba makes millions of objects, and collecting them is slow

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def measured():
    """The folder of third-party logs, which the repository may not hold."""
    if "BLOCKIDENT_DATA" not in os.environ:
        pytest.skip("set BLOCKIDENT_DATA to the folder of measured logs (see docs/development.md)")
    return Path(os.environ["BLOCKIDENT_DATA"])
