"""Fixtures for the tests that drive the program. PTYFORGE names it; build/ptyforge by default."""

import json
import os

import pytest
from program import ROOT, ptyforge

DEVICES = {
    "cpu": {"device.type": "cpu"},
    "fused": {"device.type": "cuda"},
    "cufft": {"device.type": "cuda", "device.kernels": "cufft"},
}


def pytest_collection_modifyitems(items):
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if (
            given.get("device", given.get("either_device", "cpu")) != "cpu"
            or "gpu" in item.fixturenames
        ):
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def gpus():
    return [
        gpu for gpu in json.loads(ptyforge("devices", "--json").stdout)["gpus"] if gpu["usable"]
    ]


@pytest.fixture
def gpu(gpus):
    if not gpus:
        pytest.skip("no GPU")
    return gpus[0]


def settings_for(name, gpus):
    if name != "cpu" and not gpus:
        pytest.skip("no GPU")
    return DEVICES[name]


@pytest.fixture(params=DEVICES)
def device(request, gpus):
    """The settings for each back end in turn."""
    return settings_for(request.param, gpus)


@pytest.fixture
def shared():
    """The folder of reference cases that are too large, or not ours, to be kept here."""
    folder = (ROOT / os.environ.get("PTYFORGE_SHARED", "../shared")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip("no shared reference data")
    return folder


@pytest.fixture(params=["cpu", "fused"])
def either_device(request, gpus):
    return settings_for(request.param, gpus)


def pytest_sessionfinish(session):
    """Tells CTest when every test was skipped."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and session.exitstatus == 0 and "skipped" in reporter.stats:
        session.exitstatus = 0 if "passed" in reporter.stats else 77
