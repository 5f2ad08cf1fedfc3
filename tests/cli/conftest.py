"""Fixtures for the tests that drive the program. PTYFORGE names it; build/ptyforge by default."""

import ctypes
import json
import os

import pytest
from program import ROOT, ptyforge

DEVICES = {
    "cpu": {"device.type": "cpu"},
    "fused": {"device.type": "cuda"},
    "cufft": {"device.type": "cuda", "device.kernels": "cufft"},
}
NO_REFERENCE_DATA = "no shared reference data"
M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3  # from malloc.h


def pytest_configure():
    """Keeps freed memory, or NumPy spends much of its time on getting it from the system again."""
    for parameter in M_TOP_PAD, M_MMAP_THRESHOLD:
        ctypes.CDLL(None).mallopt(parameter, 16 << 20)


def pytest_collection_modifyitems(items):
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if (
            given.get("device", given.get("either_device", "cpu")) != "cpu"
            or "gpu" in item.fixturenames
        ):
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(autouse=True)
def _gpu_first(request):
    """Without a GPU, a test that needs one is skipped before its other fixtures do their work."""
    if request.node.get_closest_marker("gpu"):
        request.getfixturevalue("gpu")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _on_one_thread(request, monkeypatch):
    """Tests run side by side, so the program gets one thread unless the caller says otherwise."""
    if request.node.get_closest_marker("threads"):
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
        monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    elif "OMP_NUM_THREADS" not in os.environ:
        monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """With PTYFORGE_REQUIRE_GPU=1, a GPU test that is skipped fails, unless it only lacks data."""
    report = (yield).get_result()
    required = os.environ.get("PTYFORGE_REQUIRE_GPU", "") not in ("", "0")
    if required and report.skipped and item.get_closest_marker("gpu"):
        reason = report.longrepr[-1]
        if NO_REFERENCE_DATA not in reason:
            report.outcome, report.longrepr = "failed", f"PTYFORGE_REQUIRE_GPU is set. {reason}"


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
        pytest.skip(NO_REFERENCE_DATA)
    return folder


@pytest.fixture(params=["cpu", "fused"])
def either_device(request, gpus):
    return settings_for(request.param, gpus)


def pytest_sessionfinish(session):
    """Tells CTest when every test was skipped, or a file has none with the chosen markers."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and session.exitstatus == 0 and "skipped" in reporter.stats:
        session.exitstatus = 0 if "passed" in reporter.stats else 77
    if reporter and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = 77 if "deselected" in reporter.stats else session.exitstatus
