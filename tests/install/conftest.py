"""These tests install the build that PTYFORGE_BUILD names; build/ by default."""

import json
from pathlib import Path

import pytest
from cli.conftest import _in_scratch_folder, pytest_sessionfinish  # noqa: F401


@pytest.fixture
def config():
    """A small job, which leaves three records."""
    data = {"name": "MoonFlowerScan", "shape": 16, "num_frames": 12}
    engines = {"dm": {"name": "DM", "numiter": 3}}
    tree = {"device": {"type": "cpu"}, "scans": {"scan": {"data": data}}, "engines": engines}
    Path("job.json").write_text(json.dumps(tree))
    return "job.json"
