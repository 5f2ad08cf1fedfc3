"""What a file lacks is refused or masked by name. It is never read as zeros or as an absent key."""

import os
import resource
from pathlib import Path

import h5py
import numpy as np
import pytest
from beamline import (
    DETECTOR,
    assert_prepares_to,
    prepare,
    write_cxi,
    write_eiger,
    write_plain,
    write_positions,
)
from program import ptyforge, reconstruct, refusal, write_config
from scan import DISTANCE, IDLE, Scan
from test_failing import sweep
from test_formats import GEOMETRY, auto

pytestmark = pytest.mark.sanitized


@pytest.fixture
def scan():
    return Scan(side=16, frames=12, photons=20)


def replace(path, key, value):
    with h5py.File(path, "a") as file:
        if file.get(key, getlink=True):
            del file[key]
        if isinstance(value, h5py.VirtualLayout):
            file.create_virtual_dataset(key, value)
        elif isinstance(value, dict):
            file.create_dataset(key, **value)
        else:
            file[key] = value


def source(path, values, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=values, **options)
    return h5py.VirtualSource(path, "data", np.shape(values))


@pytest.mark.parametrize(
    "key",
    [
        *(f"{DETECTOR}/{name}" for name in ("data", "mask", "dark", "flatfield", "distance")),
        *(f"{DETECTOR}/{name}" for name in ("x_pixel_size", "basis_vectors", "saturation_value")),
        "entry_1/instrument_1/source_1/energy",
        "entry_1/sample_1/geometry_1/translation",
        "entry_1/sample_1",
        "entry_1/instrument_1",
        "entry_1",
    ],
)
def test_a_link_to_a_lost_file_is_named(scan, key):
    write_cxi(scan)
    replace("scan.cxi", key, h5py.ExternalLink("lost.h5", "/inner"))
    assert f"{key} links to lost.h5:/inner" in refusal(auto("scan.cxi"), status=3)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (h5py.ExternalLink("lost.h5", "/m"), "where /next links to lost.h5:/m, which cannot be"),
        (h5py.SoftLink("/nowhere"), "where /next links to /nowhere, which does not exist"),
        (h5py.ExternalLink("scan.h5", "/gone"), "scan.h5:/gone, which that file does not have"),
        (h5py.ExternalLink("scan.cxi", "/masks"), "in a loop"),
    ],
)
def test_a_chain_of_links_is_followed_to_where_it_breaks(scan, middle, message):
    write_cxi(scan)
    replace("scan.cxi", f"{DETECTOR}/mask", h5py.SoftLink("/masks/current"))
    replace("scan.cxi", "masks", h5py.ExternalLink("middle.h5", "/next"))
    replace("middle.h5", "next", middle)
    log = refusal(auto("scan.cxi"), status=3)
    assert "mask links to /masks/current, where /masks links to middle.h5:/next" in log
    assert message in log


def test_a_broken_link_does_not_matter_if_the_config_replaces_it(scan):
    write_cxi(scan)
    write_positions(scan)
    lost = ["entry_1/sample_1", "notes", f"{DETECTOR}/distance", f"{DETECTOR}/data_dark"]
    for key in lost:
        replace("scan.cxi", key, h5py.ExternalLink("lost.h5", "/"))
    keys = {"positions": {"file": "positions.csv"}, "distance": DISTANCE, "darkfield": None}
    assert_prepares_to(auto("scan.cxi", **keys), scan)


@pytest.mark.parametrize("key", ["entry/data/data", "entry/data", "some/camera"])
def test_another_stack_never_stands_in_for_lost_frames(scan, key):
    write_plain(scan)
    write_positions(scan)
    replace("frames.h5", key, h5py.ExternalLink("lost.h5", "/data"))
    config = auto("frames.h5", positions={"file": "positions.csv"}, **GEOMETRY)
    assert f"{key} links to lost.h5" in refusal(config, status=3)
    assert_prepares_to(config, scan, {"scans.scan.data.intensities.key": "run/camera"})


@pytest.mark.parametrize("key", ["chunks/0/weights", "meta/energy"])
def test_broken_links_in_prepared_data(scan, key):
    with h5py.File("a.ptyd", "w") as file:
        file.update({"chunks/0/data": scan.counts, "chunks/0/positions": scan.corners * scan.pixel})
        file.update({"meta/distance": DISTANCE, key: h5py.ExternalLink("lost.h5", "/")})
    assert "links to lost.h5" in refusal(auto("a.ptyd"), status=3)


@pytest.mark.parametrize("key", ["frames", "mask", "y"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_virtual_dataset_needs_every_source(scan, key, nested):
    with h5py.File(scan.path) as file:
        values = file[key][()].astype("f8")
    layout = h5py.VirtualLayout(values.shape, "f8")
    layout[:5], layout[5:] = source("a.h5", values[:5]), source("b.h5", values[5:])
    if nested:
        replace("middle.h5", "data", layout)
        layout = h5py.VirtualLayout(values.shape, "f8")
        layout[:] = h5py.VirtualSource("middle.h5", "data", values.shape)
    replace(scan.path, key, layout)
    assert_prepares_to(scan.config(), scan)
    replace("b.h5", "data", h5py.ExternalLink("lost.h5", "/data"))
    assert "links to lost.h5" in refusal(scan.config(), status=3)
    os.remove("b.h5")
    assert "b.h5:data is missing" in refusal(scan.config(), status=3)


@pytest.mark.parametrize(
    ("key", "message"),
    [("frames", "frame 7 of"), ("x", "frame 7 has no position: value 7 of")],
)
def test_a_frame_or_position_that_no_source_covers_is_refused(scan, key, message):
    with h5py.File(scan.path) as file:
        values = file[key][()]
    layout = h5py.VirtualLayout(values.shape, "f8")
    layout[:7], layout[8:] = source("a.h5", values[:7]), source("b.h5", values[8:])
    replace(scan.path, key, layout)
    assert message in refusal(scan.config(), status=3)
    box = {"scans.scan.data.positions.bounding_box.fast_axis_bounds": [0, 7]}
    np.testing.assert_array_equal(prepare(scan.config(), box).counts, scan.counts[:7] * scan.mask)


@pytest.mark.parametrize("chunks", [None, (1, 7, 16), (5, 3, 3)])
def test_the_gap_between_two_modules_is_masked(scan, chunks):
    layout = h5py.VirtualLayout(scan.counts.shape, "u4")
    layout[:, :7] = source("top.h5", scan.counts[:, :7].astype("u4"), chunks=chunks)
    layout[:, 9:] = source("bottom.h5", scan.counts[:, 9:].astype("u2"), chunks=chunks)
    replace(scan.path, "frames", layout)
    scan.mask[7:9] = False
    assert_prepares_to(scan.config(), scan)
    assert "no source covers 12.5 % of the virtual dataset" in prepare(scan.config()).log


@pytest.mark.parametrize("unlimited", [False, True])
def test_a_source_that_its_writer_still_holds_is_read(scan, unlimited):
    most = (None, 16, 16)
    layout = h5py.VirtualLayout((1, 16, 16) if unlimited else scan.counts.shape, "f8", most)
    whole = slice(h5py.h5s.UNLIMITED if unlimited else None)
    layout[whole] = h5py.VirtualSource("live.h5", "data", layout.shape, maxshape=most)[whole]
    replace(scan.path, "frames", layout)
    with h5py.File("live.h5", "w", libver="latest") as file:
        file.create_dataset("data", data=scan.counts, maxshape=most)
        file.swmr_mode = True
        assert_prepares_to(scan.config(), scan)


def test_a_gap_in_a_numbered_series_of_sources_is_named(scan):
    for block in range(6):
        source(f"block{block}.h5", scan.counts[2 * block : 2 * block + 2])
    space = h5py.h5s.create_simple((0, 16, 16), (h5py.h5s.UNLIMITED, 16, 16))
    space.select_hyperslab((0, 0, 0), (h5py.h5s.UNLIMITED, 1, 1), (2, 1, 1), (2, 16, 16))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"block%b.h5", b"data", h5py.h5s.create_simple((2, 16, 16)))
    with h5py.File(scan.path, "r+") as file:
        del file["frames"]
        h5py.h5d.create(file.id, b"frames", h5py.h5t.NATIVE_DOUBLE, space, creation)
    assert_prepares_to(scan.config(), scan)
    os.remove("block4.h5")
    assert "block4.h5:data is missing" in refusal(scan.config(), status=3)


def test_more_sources_than_files_may_be_open():
    scan = Scan(side=8, frames=150, probe_modes=1)
    layout = h5py.VirtualLayout(scan.counts.shape, "f8")
    for index, frame in enumerate(scan.counts):
        layout[index] = source(f"{index}.h5", frame)
    replace(scan.path, "frames", layout)
    found = prepare(
        scan.config(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
    )
    np.testing.assert_array_equal(found.counts, scan.counts * scan.mask)


@pytest.mark.parametrize("virtual", [False, True])
@pytest.mark.parametrize("chunks", [(1, 8, 16), (4, 8, 8)])
def test_pixels_that_were_never_written_are_masked(scan, chunks, virtual):
    with h5py.File("part.h5", "w") as file:
        data = file.create_dataset("data", scan.counts.shape, "u2", chunks=chunks, fillvalue=7)
        data[:8], data[8:, :8] = scan.counts[:8], scan.counts[8:, :8]
    layout = h5py.VirtualLayout(scan.counts.shape, "u2")
    layout[:] = h5py.VirtualSource("part.h5", "data", scan.counts.shape)
    replace(scan.path, "frames", layout if virtual else h5py.ExternalLink("part.h5", "data"))
    scan.mask = np.tile(scan.mask, (12, 1, 1))
    scan.mask[8:, 8:] = False
    found = prepare(scan.config(), {"scans.scan.data.keep_bad_frames": True})
    np.testing.assert_array_equal(found.mask, scan.mask)
    np.testing.assert_array_equal(found.counts, scan.counts * scan.mask)
    assert "masked" in found.log


def test_a_frame_that_a_writer_has_skipped_is_masked_and_counted(scan):
    with h5py.File("part.h5", "w", libver=("v110", "v110")) as file:
        data = file.create_dataset("data", scan.counts.shape, "u2", chunks=(1, 16, 16), fillvalue=7)
        file.swmr_mode = True
        data[:5], data[6:] = scan.counts[:5], scan.counts[6:]
        data.flush()
        frames = {"scans.scan.data.intensities": {"file": "part.h5", "key": "data"}}
        found = prepare(scan.config(), frames, {"scans.scan.data.keep_bad_frames": True})
    assert "1 of the 12 chunks" in found.log and not found.mask[5].any()
    np.testing.assert_array_equal(found.counts[6], scan.counts[6] * scan.mask)


def test_positions_and_darks_that_were_never_written_are_refused(scan):
    replace(scan.path, "dark", {"shape": (16, 16), "dtype": "f4"})
    dark = {"scans.scan.data.darkfield": {"file": scan.path, "key": "dark"}}
    assert "scan.h5:dark was never written" in refusal(scan.config(), dark, status=3)
    replace(scan.path, "y", {"shape": (12,), "dtype": "f8", "chunks": (2,)})
    with h5py.File(scan.path, "r+") as file:
        file["y"][:10] = scan.corners[:10, 0] * scan.pixel
    assert "value 10 of" in refusal(scan.config(), status=3)


def test_a_mask_may_be_written_only_where_it_is_set(scan):
    write_cxi(scan)
    replace("scan.cxi", f"{DETECTOR}/mask", {"shape": (16, 16), "dtype": "u4", "chunks": (4, 4)})
    with h5py.File("scan.cxi", "r+") as file:
        file[f"{DETECTOR}/mask"][3, 5] = 1
    assert np.argwhere(~prepare(auto("scan.cxi")).mask[0].astype(bool)).tolist() == [[3, 5]]


def test_every_file_behind_links_and_virtual_datasets_counts_as_an_input(scan):
    """The frames lie behind a soft link, a linked group, two virtual datasets and raw storage."""
    Path("sub/deep").mkdir(parents=True)
    source("sub/deep/last.h5", scan.counts, external=[("frames.raw", 0, h5py.h5f.UNLIMITED)])
    for path, inner in [("sub/inner.h5", "deep/last.h5"), ("sub/outer.h5", "inner.h5")]:
        layout = h5py.VirtualLayout(scan.counts.shape, "f8")
        layout[:] = h5py.VirtualSource(inner, "data", scan.counts.shape)
        replace(path, "data", layout)
    replace(scan.path, "group", h5py.ExternalLink("sub/outer.h5", "/"))
    replace(scan.path, "frames", h5py.SoftLink("/group/data"))
    assert_prepares_to(scan.config(), scan)
    for path in ("sub/outer.h5", "sub/inner.h5", "sub/deep/last.h5", "frames.raw"):
        assert (
            "is an input of this job"
            in ptyforge("prepare", "job.json", "-o", path, status=2).stderr
        )


def test_frames_that_are_lost_between_an_eigers_files_are_noticed(scan):
    write_eiger(scan)
    config = auto("scan_master.h5", shape=16, positions={"file": "positions.csv"})
    for name, first in [("scan_data_000002.h5", 9), ("scan_data_000001.h5", 1)]:
        with h5py.File(name, "r+") as file:
            file["entry/data/data"].attrs["image_nr_low"] = first
    assert_prepares_to(config, scan)
    with h5py.File("scan_data_000002.h5", "r+") as file:
        file["entry/data/data"].attrs["image_nr_low"] = 10
    assert "starts at image 10, but the data files before it end at image 8" in refusal(
        config, status=3
    )


def test_a_raw_file_must_be_there_and_whole(scan):
    scan.write(external=[("frames.raw", 0, h5py.h5f.UNLIMITED)])
    assert_prepares_to(scan.config(), scan)
    os.truncate("frames.raw", 10 * 16 * 16 * 8 + 8)
    log = refusal(scan.config(), status=3)
    assert "frame 10 of" in log and "frames.raw ends after 2561 of 3072 values" in log
    Path("frames.raw").unlink()
    assert "keeps its values in frames.raw: No such file" in refusal(scan.config(), status=3)


def test_each_allocation_may_fail_while_gaps_and_noise_are_read():
    scan = Scan(side=8, frames=9, probe_modes=1)
    reconstruct(scan.config(IDLE))
    with h5py.File("part.h5", "w") as file:
        data = file.create_dataset("data", (9, 8, 8), "f4", chunks=(3, 4, 8), compression=1)
        data[:6], data[6:, :4] = scan.counts[:6] - 200.5, scan.counts[6:, :4]
    layout = h5py.VirtualLayout((9, 8, 8), "f4")
    layout[:] = h5py.VirtualSource("part.h5", "data", (9, 8, 8))
    replace("virtual.h5", "data", layout)
    replace("virtual.h5", "stale", h5py.SoftLink("/nowhere"))
    keys = dict.fromkeys(["slow_key", "fast_key"], "content/positions/SscanG00")
    positions = {"file": "out.ptyr", **keys, "slow_index": 0, "fast_index": 1}
    sweep("check", write_config(auto("virtual.h5", positions=positions, **GEOMETRY)))
