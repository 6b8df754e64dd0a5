import importlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]


def missing(what):
    """Skip for lack of `what`, except in CI, where a skip would hide a broken setup."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing", allow_module_level=True)


def required(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        missing(module)


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = Path(os.environ.get("ICP_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        missing(f"the test data folder {folder} (set ICP_TEST_DATA)")
    return folder
