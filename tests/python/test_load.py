"""Reading results, ours and PtyPy's."""

from pathlib import Path

import h5py
import numpy as np
import ptyforge
import pytest
from checks import assert_same
from program import ROOT
from scan import Scan, write_start


@pytest.mark.parametrize("layout", ["minimal", "dls", "used_params"])
def test_a_result_reads_back_as_it_was_returned(layout, config):
    result = ptyforge.reconstruct(config, output="out.ptyr", overrides={"io.rformat": layout})
    assert_same(ptyforge.load(Path("out.ptyr")), result)


def test_a_scan_is_found_by_label_or_by_id(config):
    """By ID, "Sscan1G00" would come first."""
    config["scans"]["scan1"] = Scan(side=24, frames=9, name="scan1").block()
    config["scans"]["vanilla"] = {"name": "Vanilla", "data": config["scans"]["scan"]["data"]}
    first = ptyforge.reconstruct(config, output="out.ptyr")
    assert_same(ptyforge.load("out.ptyr"), first)
    for label, name in [("scan", "SscanG00"), ("scan1", "Sscan1G00"), ("vanilla", "Svanilla")]:
        expected = ptyforge.reconstruct(config, scan=label)
        assert_same(ptyforge.load("out.ptyr", label), expected)
        assert_same(ptyforge.load("out.ptyr", name), expected)
    with pytest.raises(ptyforge.ConfigError, match='"sca", only "scan1", "scan", "vanilla"'):
        ptyforge.load("out.ptyr", "sca")


def assert_reads_as_h5py(path):
    result = ptyforge.load(path)
    with h5py.File(path) as file:
        (sample,), (probe,) = file["content/obj"].values(), file["content/probe"].values()
        log = file["content/runtime"].get("iter_info", {})
        errors = [entry["error"][()] for entry in log.values()]
        np.testing.assert_array_equal(result.object, sample["data"])
        np.testing.assert_array_equal(result.probe, probe["data"])
        np.testing.assert_array_equal(result.pixel_size, sample["_psize"])
        np.testing.assert_array_equal(result.errors, np.reshape(errors, (-1, 3)))
    assert result.positions.shape == (0, 2)


def test_a_start_that_ptypy_wrote():
    assert_reads_as_h5py(ROOT / "tests/data/parity/dm_modes/start.ptyr")


@pytest.mark.shared
@pytest.mark.parametrize("kind", ["minimal", "dump"])
def test_a_result_that_ptypy_wrote(kind, shared):
    assert_reads_as_h5py(shared / f"data/formats/ptyr/{kind}.ptyr")


def test_what_a_file_lacks_is_empty_or_nan():
    write_start("least.ptyr", obj=np.full((5, 7), 1j), probe=np.ones((1, 4, 4)))
    result = ptyforge.load("least.ptyr")
    np.testing.assert_array_equal(result.object, np.full((1, 5, 7), 1j))
    assert result.positions.shape == (0, 2) and result.errors.shape == (0, 3)
    assert np.isnan(result.pixel_size).tolist() == [True, True]


@pytest.mark.parametrize(
    "key, value, message",
    [
        ("obj/SscanG00/data", np.ones((1, 4, 4)), "must be complex"),
        ("probe", 0, "nothing under /content/probe"),
        ("positions/SscanG00", np.ones((12, 3)), r"\(12, 3\), not \(frames, 2\)"),
        ("positions/SscanG00", np.ones(24), r"not \(frames, 2\)"),
        ("obj/SscanG00/_psize", "small", "as numbers"),
        ("runtime/iter_info/00002/error", "large", "as numbers"),
    ],
)
def test_a_damaged_result_is_refused(key, value, message, config, capfd):
    ptyforge.reconstruct(config, output="out.ptyr")
    with h5py.File("out.ptyr", "a") as file:
        del file["content"][key]
        file["content"][key] = value
    with pytest.raises(ptyforge.DataError, match=message):
        ptyforge.load("out.ptyr")
    assert capfd.readouterr() == ("", "")


def test_what_is_no_result_is_refused(scan, capfd):
    Path("half.ptyr").write_bytes(Path(scan.start_path).read_bytes()[:3000])
    for path in ["missing.ptyr", "half.ptyr", scan.path]:
        with pytest.raises(ptyforge.DataError, match=path):
            ptyforge.load(path)
    assert capfd.readouterr() == ("", "")
