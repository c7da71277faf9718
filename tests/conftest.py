import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    """Gives a file from the folder that TOKENMILL_CORPORA names, or skips the test."""

    def find(name):
        folder = os.environ.get("TOKENMILL_CORPORA")
        if not folder or not Path(folder, name).exists():
            pytest.skip(f"TOKENMILL_CORPORA names no folder that holds {name}")
        return Path(folder, name)

    return find
