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
        name = getattr(item, "callspec", None) and item.callspec.params.get("device")
        if name in ("fused", "cufft") or ("gpu" in item.fixturenames and name != "cpu"):
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def gpus():
    return [gpu for gpu in json.loads(ptyforge("devices", "--json").stdout)["gpus"] if gpu["usable"]]


@pytest.fixture
def gpu(gpus):
    if not gpus:
        pytest.skip("no GPU")
    return gpus[0]


@pytest.fixture(params=DEVICES)
def device(request, gpus):
    """The settings for each back end in turn."""
    if request.param != "cpu" and not gpus:
        pytest.skip("no GPU")
    return DEVICES[request.param]


@pytest.fixture
def shared():
    """The folder of reference cases that are too large, or not ours, to be kept here."""
    folder = (ROOT / os.environ.get("PTYFORGE_SHARED", "../shared")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip("no shared reference data")
    return folder
