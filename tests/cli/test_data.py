"""Loaders: however a scan is stored, the engines get the same frames."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import assert_close, assert_same_bits, distance, flags, ptyforge, reconstruct, refusal
from scan import DETECTOR_PIXEL, DISTANCE, ENERGY, Scan

pytestmark = pytest.mark.sanitized


def data(**keys):
    return {f"scans.scan.data.{key}": value for key, value in keys.items()}


def store(scan, **datasets):
    """Adds or replaces datasets, and returns a config block for each."""
    with h5py.File(scan.path, "r+") as file:
        for key, value in datasets.items():
            file.pop(key, None)
            file[key] = value
    return {key: {"file": scan.path, "key": key} for key in datasets}


@pytest.fixture
def scan():
    return Scan(photons=20)


@pytest.fixture
def clean(scan):
    return reconstruct(scan.config())


@pytest.mark.parametrize(
    "storage",
    [
        *(
            {"dtype": kind}
            for kind in ["u2", ">u2", "i2", "u4", ">i4", "i8", "u8", "f2", "f4", ">f8"]
        ),
        {"dtype": "u2", "chunks": (7, 10, 32), "compression": "gzip", "shuffle": True},
    ],
    ids=str,
)
def test_any_type_and_storage(scan, clean, storage):
    scan.write(**storage)
    assert_same_bits(reconstruct(scan.config()), clean)


@pytest.mark.parametrize(
    ("kind", "marker"), [("i4", -2), ("u2", 65535), ("f4", np.nan), ("f8", np.inf)]
)
def test_marker_values_are_masked_and_counted(scan, clean, kind, marker):
    scan.write(np.where(scan.mask, scan.counts, marker).astype(kind))
    found = reconstruct(scan.config(), data(mask=None))
    assert f"masked {scan.frames * (~scan.mask).sum()} pixels" in found.log
    assert_same_bits(found, clean)


def test_masks_may_be_inverted_or_one_for_each_frame(scan, clean):
    scan.write(mask=np.where(scan.mask, 0, 4).astype("u4"))
    assert_same_bits(reconstruct(scan.config(), data(**{"mask.invert": True})), clean)
    scan.write(mask=np.broadcast_to(scan.mask, scan.counts.shape).astype("f4"))
    assert_same_bits(reconstruct(scan.config()), clean)


def test_a_late_large_count_moves_the_scan_to_floats(scan):
    info = {"verbose_level": "info"}
    assert "16-bit counts" in reconstruct(scan.config(), info).log
    scan.mask[5, 5], scan.counts[-1, 5, 5] = True, 70000
    scan.write()
    late = reconstruct(scan.config(), info, {"scans.scan.illumination": "stxm"})
    scan.counts, scan.corners = scan.counts[::-1], scan.corners[::-1]
    scan.write()
    assert "float counts" in late.log
    assert_close(late, reconstruct(scan.config(), {"scans.scan.illumination": "stxm"}), 1e-4)


def test_dark_flat_and_monitor_are_undone(scan, clean):
    dark, flat = scan.rng.uniform(5, 9, (2, 32, 32))
    monitor = scan.rng.uniform(0.8, 1.2, scan.frames)
    raw = scan.counts * (monitor / monitor.mean())[:, None, None] * flat + dark
    blocks = store(scan, frames=raw, darkfield=dark[None], flatfield=flat, normalisation=monitor)
    del blocks["frames"]
    assert_close(reconstruct(scan.config(), data(**blocks)), clean, 1e-3)


@pytest.mark.parametrize("orientation", range(8))
def test_orientation(orientation):
    scan = Scan(side=33)
    clean = reconstruct(scan.config())

    def undone(array):
        array = array[..., :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]
        return array.swapaxes(-1, -2) if orientation & 4 else array

    scan.write(undone(scan.counts), undone(scan.mask))
    flags = [bool(orientation & bit) for bit in (4, 2, 1)]
    assert_same_bits(reconstruct(scan.config(), data(orientation=orientation)), clean)
    assert_same_bits(reconstruct(scan.config(), data(orientation=flags)), clean)


def test_a_window_about_the_centre_is_padded_with_masked_pixels(scan):
    scan.mask[:3] = False
    scan.write()
    clean, wide = reconstruct(scan.config()), [(0, 0), (0, 9), (5, 2)]
    scan.write(np.pad(scan.counts[:, 3:], wide), np.pad(scan.mask[3:], wide[1:]))
    assert_same_bits(reconstruct(scan.config(), data(shape=32, center=[13, 21])), clean)
    padded = data(shape=32, center=[17, 21], padding=[4, 0, 0, 0])
    assert_same_bits(reconstruct(scan.config(), padded), clean)


def test_an_uncropped_frame_may_have_its_beam_anywhere(scan, clean):
    scan.write(*(np.roll(array, (3, -5), (-2, -1)) for array in (scan.counts, scan.mask)))
    assert_same_bits(reconstruct(scan.config(), data(center=[19, 11])), clean)


def test_the_centre_of_mass_finds_the_beam(scan):
    frames = np.zeros_like(scan.counts)
    frames[:, 19, 10:13] = 5
    scan.write(frames, np.ones_like(scan.mask))
    Path("job.json").write_text(json.dumps(scan.config()))
    report = ptyforge("check", "job.json", "--json", "--set", "scans.scan.data.center=null")
    assert json.loads(report.stdout)["scans"]["scan"]["center"] == [19, 11]


def test_binning_averages_and_masks(scan, clean):
    fine = np.kron(scan.counts, [[0, 2], [1, 1]])
    scan.write(fine, np.kron(~scan.mask, [[0, 1], [0, 0]]) == 0)
    assert_same_bits(reconstruct(scan.config(), data(rebin=2, psize=DETECTOR_PIXEL / 2)), clean)


def test_markers_are_masked_before_centring_and_binning(scan, clean):
    fine = np.kron(scan.counts, np.ones((2, 2)))
    fine[:, np.kron(~scan.mask, [[0, 1], [0, 0]]) == 1] = 2**32 - 1
    scan.write(fine.astype("u4"))
    binned = data(mask=None, rebin=2, psize=DETECTOR_PIXEL / 2)
    assert_same_bits(reconstruct(scan.config(), binned), clean)
    spot = np.zeros_like(scan.counts, "u2")
    spot[:, 19, 11], spot[:, 2] = 5, 65535
    scan.write(spot)
    settings = flags(data(mask=None, center=None))
    report = json.loads(ptyforge("check", "job.json", "--json", *settings).stdout)
    assert report["scans"]["scan"]["center"] == [19, 11]


@pytest.mark.parametrize("frames_shape", [(30,), (5, 6)])
@pytest.mark.parametrize("by_axes", [False, True])
def test_rasters_and_their_parts(scan, frames_shape, by_axes):
    y, x = np.meshgrid(3 * np.arange(5) * scan.pixel, 2 * np.arange(6) * scan.pixel, indexing="ij")
    store(scan, frames=scan.counts.reshape(*frames_shape, 32, 32))
    store(scan, **({"y": y[:, 0], "x": x[0]} if by_axes else {"y": y, "x": x}))
    flat = {"scans.scan.sample": {}}
    box = {"slow_axis_bounds": 1, "fast_axis_bounds": [1, 4]}
    part = reconstruct(
        scan.config(), flat, data(**{"positions.bounding_box": box, "positions.skip": 2})
    )
    kept = [7, 9, 19, 21]
    store(scan, frames=scan.counts[kept], y=y.flat[kept], x=x.flat[kept])
    assert_same_bits(part, reconstruct(scan.config(), flat))


def test_filter_order_columns_and_recorded_values(scan):
    table = scan.corners[:, ::-1] * scan.pixel * [-1e3, 1e6]
    blocks = store(
        scan, xy=table, framefilter=np.arange(30) % 3, recorded_energy=[1e3 * ENERGY - 50]
    )
    positions = {
        "file": scan.path,
        "slow_key": "xy",
        "fast_key": "xy",
        "slow_index": 1,
        "fast_index": 0,
    }
    settings = data(
        positions={**positions, "slow_multiplier": 1e-6, "fast_multiplier": -1e-3},
        framefilter=blocks["framefilter"],
        frameorder={"indices": [4, 0, 9]},
        recorded_energy={**blocks["recorded_energy"], "multiplier": 1e-3, "offset": 0.05},
        energy=1,
    )
    found = reconstruct(scan.config(), settings)
    np.testing.assert_allclose(found.positions / scan.pixel, scan.corners[[7, 1, 14]], atol=1e-9)
    np.testing.assert_allclose(found.pixel, scan.pixel, rtol=1e-12)


def test_one_of_several_energies(scan, clean):
    y, x = scan.corners.T * scan.pixel
    store(scan, frames=[0 * scan.counts, scan.counts], y=[x, y], x=[y, x])
    energies = store(scan, recorded_energy=[5, ENERGY])
    assert_same_bits(reconstruct(scan.config(), data(**energies, outer_index=1)), clean)


def test_electrons_have_their_own_wavelength(scan):
    Path("job.json").write_text(json.dumps(scan.config()))
    keys = ["--set", "scans.scan.data.electron_data=true", "--set", "scans.scan.data.energy=200"]
    keys += ["--set", "scans.scan.data.distance=60"]
    report = json.loads(ptyforge("check", "job.json", "--json", *keys).stdout)
    assert report["scans"]["scan"]["wavelength_m"] == pytest.approx(2.50793e-12, rel=1e-5)


def test_an_aborted_scan_uses_what_matches(scan):
    store(scan, frames=scan.counts[:27])
    found = reconstruct(scan.config())
    assert "27 frames for 30 positions" in found.log and len(found.positions) == 27


def write_ptyd(scan, linked):
    with h5py.File("scan.ptyd", "w") as file:
        meta = {"energy": ENERGY, "distance": DISTANCE, "psize": [DETECTOR_PIXEL] * 2}
        file.create_group("meta").update(meta, center=[16, 16], shape=[32, 32])
        for k, part in enumerate(np.array_split(np.arange(scan.frames), 12)):
            content = {"data": scan.counts[part], "positions": scan.corners[part] * scan.pixel}
            content["weights"] = np.broadcast_to(scan.mask, content["data"].shape)
            if linked:
                with h5py.File(f"scan.ptyd.part{k:03}", "w") as other:
                    other.update(content)
                file[f"chunks/{k}"] = h5py.ExternalLink(f"/moved/since/x.part{k:03}", "/")
            else:
                file.create_group(f"chunks/{k}").update(content)


@pytest.mark.parametrize("linked", [False, True])
def test_ptyd(scan, clean, linked):
    write_ptyd(scan, linked)
    by_dfile = {"scans.scan.data": {"name": "PtydScan", "dfile": "scan.ptyd", "energy": 1}}
    assert_same_bits(reconstruct(scan.config(), by_dfile), clean)
    by_source = {"name": "PtydScan", "source": "scan.ptyd", "energy": ENERGY / 2, "num_frames": 20}
    found = reconstruct(scan.config(), {"scans.scan.data": by_source})
    assert len(found.positions) == 20 and found.pixel[0] == pytest.approx(2 * scan.pixel)
    if linked:
        os.remove("scan.ptyd.part004")
        assert "scan.ptyd.part004" in refusal(scan.config(), by_dfile, status=3)


def test_inputs_are_found_beside_the_config(scan, clean):
    Path("job").mkdir()
    Path("job/here.json").write_text(json.dumps(scan.config()).replace(f"{Path.cwd()}/", ""))
    for name in ("scan.h5", "scan_start.ptyr"):
        Path(name).rename(f"job/{name}")
    assert_same_bits(reconstruct("job/here.json"), clean)


@pytest.mark.parametrize(
    ("datasets", "settings", "message"),
    [
        ({}, {"intensities.file": "gone.h5"}, "cannot read gone.h5: No such file"),
        ({}, {"intensities.file": "job.json"}, "cannot read job.json as HDF5"),
        ({}, {"intensities.key": "frame"}, 'no dataset "frame"; the nearest are frames'),
        ({}, {"intensities.key": "y"}, "holds no frames"),
        ({}, {"center": [40, 3]}, "lies outside"),
        ({}, {"positions.slow_index": 1}, "has no column 1"),
        ({"frames": np.zeros((30, 32, 32), "c8")}, {}, "does not hold real numbers"),
        ({"frames": h5py.ExternalLink("lost.h5", "/data")}, {}, "links to lost.h5"),
        ({"y": np.zeros(7), "x": np.zeros(7)}, {}, "do not match the positions"),
        ({"y": np.full(30, np.nan)}, {}, "the position of frame 0"),
        ({"y": "text"}, {}, "as numbers"),
        ({"mask": np.ones((31, 32))}, {}, "has the shape (31, 32)"),
        ({"mask": np.zeros((32, 32))}, {}, "is the mask inverted?"),
    ],
)
def test_bad_data_gets_one_clear_line(scan, datasets, settings, message):
    store(scan, **datasets)
    log = refusal(scan.config(), data(**settings), status=3)
    assert message in log.splitlines()[-1] and "HDF5-DIAG" not in log


def test_a_truncated_file_is_refused(scan):
    os.truncate(scan.path, 20000)
    assert "truncated" in refusal(scan.config(), status=3)


def test_a_virtual_dataset_needs_its_sources(scan, clean):
    layout = h5py.VirtualLayout(scan.counts.shape, "f8")
    layout[:] = h5py.VirtualSource("scan.h5", "frames", scan.counts.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("frames", layout)
        layout[20:] = h5py.VirtualSource("lost.h5", "frames", (10, 32, 32))
        file.create_virtual_dataset("holed", layout)
    virtual = data(**{"intensities.file": "virtual.h5"})
    assert_same_bits(reconstruct(scan.config(), virtual), clean)
    assert "lost.h5" in refusal(
        scan.config(), virtual, data(**{"intensities.key": "holed"}), status=3
    )


def test_scans_of_one_config_are_independent(device):
    scans = [Scan(name="a"), Scan(name="b", side=64, frames=10, probe_modes=1)]
    alone = [reconstruct(scan.config(), device) for scan in scans]
    both = reconstruct({**scans[0].config(), "scans": {s.name: s.block() for s in scans}}, device)
    np.testing.assert_allclose(both.errors, 0.75 * alone[0].errors + 0.25 * alone[1].errors)
    with h5py.File("out.ptyr") as file:
        for name, expected in zip(["SaG00", "SbG00"], alone, strict=True):
            assert distance(file[f"content/obj/{name}/data"][()], expected.object) == 0


@pytest.mark.lengthy
@pytest.mark.parametrize(("pattern", "frames"), [("round", 60), ("spiral", 60), ("raster", 81)])
def test_a_simulated_scan_reconstructs_to_its_noise(pattern, frames):
    simulated = {
        "name": "MoonFlowerScan",
        "shape": 32,
        "num_frames": 60,
        "photons": 1e6,
        "density": 0.12,
    }
    finish = {"name": "ML", "scale_precond": True, "wavefield_precond": True}
    config = {
        "scans": {
            "MF": {"name": "BlockFull", "data": {**simulated, "model": pattern, "save": None}}
        },
        "engines": {"a": {"name": "DM", "numiter": 80}, "b": {**finish, "numiter": 200}},
    }
    found = reconstruct(config, {"device.type": "cpu"})
    assert len(found.positions) == frames
    assert found.errors[0, 1] > 100 and found.errors[-1, 1] < 1.5


@pytest.mark.parametrize("key", [{"psf": 1}, {"add_poisson_noise": False}, {"photons": 1e7}])
def test_simulation_keys_act(key):
    block = {"name": "MoonFlowerScan", "shape": 16, "num_frames": 9}
    config = {"scans": {"scan": {"data": block}}, "engines": {"e": {"name": "DM", "numiter": 1}}}
    plain, changed = (
        reconstruct(config, data(**some), {"device.type": "cpu"}) for some in ({}, key)
    )
    assert 0 < distance(changed.object, plain.object) < 10
