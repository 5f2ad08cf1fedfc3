"""Frames as plain arrays: NumPy, bare binary, MRC, TIFF and MATLAB."""

import os
import resource
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from beamline import prepare
from cameras import (
    assert_geometry,
    assert_reads,
    informed,
    make_frames,
    write_mat73,
    write_mrc,
)
from program import ptyforge, refusal, write_config

FRAMES = make_frames((3, 4, 16, 20))
FLAT = FRAMES.reshape(-1, 16, 20)
COUNT = {"count": [3, 4]}


def refused(config):
    message = refusal(config, status=3, command="check")
    assert len(message.splitlines()) == 1, message
    return message


def saved(array, version=None):
    with open("scan.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    return "scan.npy"


def as_tiff(array, **options):
    tifffile.imwrite("scan.tif", array, photometric="minisblack", **options)
    return "scan.tif"


def as_mat(array, compressed=False, **others):
    variables = {"note": "text", "cbed": array, "small": np.ones((2, 2, 2)), **others}
    scipy.io.savemat("scan.mat", variables, do_compression=compressed)
    return "scan.mat"


FRAMES_FIRST = FRAMES.transpose(2, 3, 0, 1)
# How each is written, and whether the file holds the scan's shape.
FILES = {
    "npy": (lambda: saved(FRAMES.astype("u1")), True),
    "npy big-endian": (lambda: saved(FLAT.astype(">f8"), (2, 0)), False),
    "npy Fortran": (lambda: saved(np.asfortranarray(FRAMES, ">i2")), True),
    "npy Fortran list": (lambda: saved(np.asfortranarray(FLAT, "f4")), False),
    "mrc": (lambda: write_mrc(FRAMES), False),
    "mrc volumes": (lambda: write_mrc(FRAMES, ">f4", volumes=True), True),
    "tiff": (lambda: as_tiff(FLAT.astype(">u2"), rowsperstrip=3, metadata=None), False),
    "tiff ImageJ": (lambda: as_tiff(FRAMES.astype("f4"), imagej=True, truncate=True), True),
    "tiff strips": (lambda: as_tiff(FRAMES, compression="zlib", rowsperstrip=3), True),
    "tiff tiles": (lambda: as_tiff(FRAMES.astype("i2"), tile=(16, 16), bigtiff=True), True),
    "mat": (lambda: as_mat(FRAMES_FIRST.astype("f4")), True),
    "mat compressed, scan first": (lambda: as_mat(FRAMES.astype("f8"), True), True),
    "mat list": (lambda: as_mat(FLAT.transpose(1, 2, 0).astype("u2"), True), False),
    "mat 7.3": (lambda: write_mat73(dp=FRAMES_FIRST), True),
    "mat 7.3, scan first": (lambda: write_mat73(cube=FRAMES), True),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_reads_exactly_also_cropped_and_is_refused_when_cut(kind):
    write, has_shape = FILES[kind]
    path = write()
    config = informed(path, {} if has_shape else COUNT)
    assert_reads(config, FRAMES)
    window = {"scans.scan.data.shape": 6, "scans.scan.data.center": [7, 16]}
    np.testing.assert_array_equal(prepare(config, window).counts, FLAT[:, 4:10, 13:19])
    for size in os.path.getsize(path) * 4 // 5, 300:
        os.truncate(path, size)
        message = refused(config)
        assert path in message and ("cut short" in message or "truncated" in message or size == 300)


@pytest.mark.sanitized
def test_bare_binary():
    records = [b"head" + frame.astype(">u2").tobytes() + b"end" for frame in FLAT]
    Path("scan.raw").write_bytes(b"title" + b"".join(records))
    assert "lacks: binary.dtype and binary.shape" in refused(informed("scan.raw"))
    Path("scan.raw").rename("scan.any")
    layout = {"dtype": ">uint16", "offset": 5, "frame_header": 4, "frame_footer": 3}
    assert_reads(informed("scan.any", binary={**layout, "shape": FRAMES.shape}), FRAMES)
    assert_reads(informed("scan.any", COUNT, binary={**layout, "shape": [16, 20]}), FRAMES)
    assert "another layout" in refused(informed("scan.any", binary={**layout, "shape": [16, 16]}))
    wrong = {**layout, "shape": [2, 4, 16, 20]}
    assert "is inconsistent: it has 7769 bytes" in refused(informed("scan.any", binary=wrong))
    assert 'dtype: found "short"' in refusal(
        informed("scan.any", binary={**wrong, "dtype": "short"})
    )


def test_what_is_no_stack_of_counts_is_refused_by_name():
    assert 'the type "<c8"' in refused(informed(saved(FRAMES.astype("c8"))))
    assert "holds no frames" in refused(informed(saved(np.arange(4))))
    assert "MRC mode 12" in refused(informed(write_mrc(FRAMES, "<f2")))
    assert "no array of real numbers named dp" in refused(
        informed(as_mat(FRAMES), intensities={"key": "dp"})
    )
    tifffile.imwrite("scan.tif", np.ones((16, 16, 3), "u1"))
    assert "pixels of 3 × uint8" in refused(informed("scan.tif"))
    with tifffile.TiffWriter("scan.tif") as file:
        file.write(FLAT[0], metadata=None)
        file.write(FLAT[1, :8], metadata=None)
    assert "page 2 has another size or type" in refused(informed("scan.tif"))


def test_the_calibration_of_matlab_and_imagej():
    config = informed(as_mat(FRAMES_FIRST, voltage=200), energy=None)
    assert_geometry(assert_reads(config, FRAMES))
    write_mat73(cbed=FRAMES_FIRST, voltage=200)
    assert_geometry(assert_reads(config, FRAMES))
    as_tiff(FRAMES.astype("u2"), imagej=True, resolution=(0.5, 0.5), metadata={"unit": "mrad"})
    assert_geometry(assert_reads(informed("scan.tif", distance=None, psize=None), FRAMES))


def test_a_matlab_dataset_that_the_config_names_is_read_as_hdf5_shows_it():
    config = informed(write_mat73(cbed=FRAMES_FIRST), intensities={"key": "cbed"})
    assert_reads(config, FRAMES.transpose(1, 0, 3, 2))


def test_a_mask_and_a_dark_in_such_files_need_no_key():
    valid = np.random.default_rng(1).random((16, 20)) > 0.2
    np.save("mask.npy", np.asfortranarray(valid))
    dark = FRAMES[1, 2].astype("f4")
    keys = {"mask": {"file": "mask.npy"}, "darkfield": {"file": as_tiff(dark)}}
    assert_reads(informed(saved(FRAMES + dark), **keys), FRAMES, valid)


@pytest.mark.big
def test_a_file_larger_than_memory_can_be_cropped():
    frames = make_frames((16, 16, 16, 16))
    stored = np.lib.format.open_memmap("scan.npy", "w+", "u4", (16, 16, 2048, 2048))
    stored[..., 1016:1032, 1016:1032] = frames
    stored.flush()
    found = prepare(
        informed("scan.npy", shape=16),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
    )
    np.testing.assert_array_equal(found.counts.reshape(frames.shape), frames)


@pytest.mark.big
def test_scattered_frames_that_take_several_blocks():
    shape = (72, 64, 128, 128)
    stored = np.lib.format.open_memmap("scan.npy", "w+", "f8", shape, fortran_order=True)
    expected = make_frames((8, 8, 128, 128))
    stored[::10, ::9] = expected
    stored.flush()
    order = {"indices": np.arange(72 * 64).reshape(72, 64)[::10, ::9].ravel().tolist()}
    found = prepare(informed("scan.npy", frameorder=order))
    np.testing.assert_array_equal(found.counts.reshape(expected.shape), expected)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("scan.xml", b"", "is empty"),
        ("scan.mib", b"", "is empty"),
        ("scan.xml", b"<?xml version='1.0'?><other/>", "not the XML of an EMPAD"),
        ("scan.DM4", bytes(600), "DigitalMicrograph"),
        ("scan.npz", b"PK\3\4", "unzip it"),
        ("scan.dat", bytes(600), "give data.binary.dtype"),
        ("scan.zspy", None, "zarr"),
    ],
)
def test_a_file_that_no_format_reads_is_called_what_it_is(name, content, words):
    Path(name).mkdir() if content is None else Path(name).write_bytes(content)
    assert words in refused(informed(name))
    assert words in ptyforge("run", name, status=3).stderr


def test_one_of_many_files_of_single_frames_is_refused():
    assert "holds a single frame" in refused(informed(as_tiff(FLAT[0])))


def test_a_second_stack_of_the_same_size_is_named():
    with h5py.File("scan.h5", "w") as file:
        file["first"], file["second"] = FRAMES, FRAMES
    log = ptyforge("check", write_config(informed("scan.h5"))).stderr
    assert "taking first as the frames, though second is as large" in log
