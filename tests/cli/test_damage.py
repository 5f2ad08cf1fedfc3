"""Truncated and wrongly shaped HDF5 files, and text that looks like a format or a command."""

import json
import os
import shutil
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from beamline import assert_prepares_to, prepare, write_cxi, write_eiger, write_nexus, write_plain
from program import ptyforge, reconstruct, refusal, write_config
from scan import DETECTOR_PIXEL, DISTANCE, IDLE, WAVELENGTH, Scan
from test_formats import GEOMETRY, auto

pytestmark = pytest.mark.sanitized


@pytest.fixture
def scan():
    return Scan(side=8, frames=10, probe_modes=1)


def running(config):
    config = {**config, "engines": {"e": IDLE}, "device": {"type": "cpu"}, "io": {"rfile": None}}
    return ["run", write_config({**config, "verbose_level": "critical"})]


# Each of these writes a good input, and returns a command that reads it and the files to damage.


def hdf5_loader(scan):
    config = scan.config()
    extras = {
        "darkfield": np.zeros((8, 8)),
        "flatfield": np.ones((10, 8, 8)),
        "normalisation": np.ones(10),
        "framefilter": np.ones(10),
        "recorded_energy": GEOMETRY["energy"],
        "recorded_psize": DETECTOR_PIXEL,
    }
    with h5py.File(scan.path, "r+") as file:
        file.update(extras)
    config["scans"]["scan"]["data"] |= {key: {"file": scan.path, "key": key} for key in extras}
    return running(config), ["scan.h5"]


def cxi(scan):
    write_cxi(scan)
    with h5py.File("scan.cxi", "r+") as file:
        detector = file["entry_1/instrument_1/detector_1"]
        detector["basis_vectors"] = -DETECTOR_PIXEL * np.eye(3)[[1, 0]]
        detector["corner_position"] = [4.5 * DETECTOR_PIXEL, 4.5 * DETECTOR_PIXEL, DISTANCE]
        detector["data_dark"] = np.zeros((2, 8, 8))
    return running(auto("scan.cxi")), ["scan.cxi"]


def nexus(scan):
    write_nexus(scan)
    return running(auto("scan.nxs")), ["scan.nxs"]


def eiger(scan):
    write_eiger(scan)
    config = auto("scan_master.h5", positions={"file": "positions.csv"})
    return running(config), ["scan_master.h5", "scan_data_000002.h5"]


def ptylab(scan):
    with h5py.File("lab.h5", "w") as file:
        file.update(ptychogram=scan.counts, encoder=scan.corners * scan.pixel, orientation=0)
        file.update(wavelength=WAVELENGTH, dxd=DETECTOR_PIXEL, zo=DISTANCE)
    return running(auto("lab.h5")), ["lab.h5"]


def fold_slice(scan):
    with h5py.File("a_dp.h5", "w") as frames, h5py.File("a_para.h5", "w") as rest:
        frames["dp"] = scan.counts
        rest["ppY"], rest["ppX"] = scan.corners.T * scan.pixel
        rest["lambda"], rest["dx"] = WAVELENGTH, scan.pixel
    return running(auto("a_dp.h5")), ["a_dp.h5", "a_para.h5"]


def raster(scan):
    write_plain(scan, (2, 5))
    positions = {"raster": {"steps": scan.pixel}}
    return running(auto("frames.h5", positions=positions, **GEOMETRY)), ["frames.h5"]


def virtual(scan):
    layout = h5py.VirtualLayout(scan.counts.shape, "f8")
    layout[:4] = h5py.VirtualSource("source.h5", "whole", (4, 8, 8))
    layout[4:] = h5py.VirtualSource("source.h5", "part", scan.counts.shape)[4:]
    with h5py.File("source.h5", "w") as source, h5py.File(scan.path, "r+") as file:
        source.update(whole=scan.counts[:4], part=scan.counts)
        del file["frames"]
        file.create_virtual_dataset("frames", layout)
    return running(scan.config()), ["source.h5"]


def ptyd(scan):
    keys = ["scans.scan.data.save=link", "scans.scan.data.dfile=s.ptyd", "frames_per_block=6"]
    ptyforge(*running(scan.config()), *(f"--set={key}" for key in keys))
    config = {"scans": {"scan": {"data": {"name": "PtydScan", "dfile": "s.ptyd"}}}}
    return running(config), ["s.ptyd", "s.ptyd.part001"]


def result(scan):
    """With only what is read from it."""
    reconstruct(scan.config(IDLE))
    with h5py.File("out.ptyr") as whole, h5py.File("a.ptyr", "w") as file:
        names = ("data", "_psize", "_origin")
        keys = [f"{group}/SscanG00/{name}" for group in ("obj", "probe") for name in names]
        for key in [*keys, *(f"runtime/iter_info/00000/{key}" for key in ("error", "iterations"))]:
            file[f"content/{key}"] = whole[f"content/{key}"][()]
    return ["a.ptyr"]


def start(scan):
    files, config = result(scan), scan.config()
    config["scans"]["scan"] |= {"illumination": "a.ptyr", "sample": "a.ptyr"}
    return running(config), files


def plot(scan):
    return ["plot", "a.ptyr"], result(scan)


def export(scan):
    return ["export", "a.ptyr", "-o", "a.tif"], result(scan)


READERS = [hdf5_loader, cxi, nexus, eiger, ptylab, fold_slice, raster, virtual, ptyd]
READERS += [start, plot, export]


def assert_one_line(done, case):
    lines = done.stderr.splitlines()
    assert done.returncode == 3 and len(lines) == 1 and lines[0].startswith("error: "), (case, done)


def rewrite(path, **options):
    """The same content in another layout of the file."""
    with h5py.File(shutil.copy(path, "copy")) as old, h5py.File(path, "w", **options) as new:
        for name in old:
            old.copy(name, new)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("reader", READERS)
def test_a_truncated_file(scan, reader, libver):
    words, paths = reader(scan)
    for path in paths:
        rewrite(path, libver=libver)
        ptyforge(*words)
        whole = Path(path).read_bytes()
        for size in (0, 30, len(whole) // 2, len(whole) - 100):
            Path(path).write_bytes(whole[:size])
            done = ptyforge(*words, status=None, timeout=30)
            assert_one_line(done, (path, size))
            assert path in done.stderr
        Path(path).write_bytes(whole)


def wrong_forms(value):
    """Arguments for create_dataset(), or a link. Those marked True can never be right."""
    value = np.asarray(value)
    yield True, {"data": h5py.Empty("f8")}
    yield True, {"shape": (0, 8, 8), "dtype": value.dtype}
    yield True, {"shape": (1 << 20,) * 3, "dtype": value.dtype, "chunks": (1, 8, 8)}
    yield True, {"data": np.zeros(value.shape, [("a", "f4"), ("b", "S3")])}
    yield False, {"data": "text"}
    yield False, h5py.SoftLink("/")
    yield False, h5py.SoftLink("/nowhere")
    yield False, {"data": np.ones((), value.dtype)}
    yield False, {"data": np.ones((3, 1, 2, 5), value.dtype)}
    if value.ndim:
        yield False, {"data": value[:1]}
        yield False, {"data": value[..., 1:]}
        yield False, {"data": value.T}
    for number in (np.nan, -1e300, 0, 1e-300, 1e300):
        with np.errstate(over="ignore"):
            yield False, {"data": np.full(value.shape, number, np.result_type(value.dtype, "f8"))}


def numeric_datasets(path):
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset) and item.dtype.kind != "O":
            found[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def is_read(reader, key):
    unread = ("cxi_version", "preview", "indices", "meta/num_frames", "meta/version")
    return not (
        key.endswith(unread)
        or ("source_1" in key and reader is nexus)
        or ("iter_info" in key and reader is not plot)
    )


@pytest.mark.parametrize("reader", READERS)
def test_each_dataset_in_each_wrong_form(scan, reader):
    words, paths = reader(scan)
    refusals = 0
    for path in paths:
        whole = Path(path).read_bytes()
        for key, value in numeric_datasets(path).items():
            for hopeless, form in wrong_forms(value) if is_read(reader, key) else []:
                with h5py.File(path, "r+") as file:
                    del file[key]
                    if isinstance(form, dict):
                        file.create_dataset(key, **form)
                    else:
                        file[key] = form
                done = ptyforge(*words, status=None, timeout=60)
                if done.returncode or (hopeless and key != "part"):  # which may be any larger
                    assert_one_line(done, (path, key, form))
                    refusals += 1
                else:
                    assert "HDF5" not in done.stderr
                Path(path).write_bytes(whole)
    assert refusals > 10


def test_a_damaged_base_file(scan):
    reconstruct(scan.config(IDLE))
    config = write_config({"base_file": "out.ptyr", "parameter_tree": {}})
    with h5py.File("out.ptyr", "r+") as file:
        file["content/pars/io/loop"] = h5py.SoftLink("/content/pars")
    assert_one_line(ptyforge("check", config, status=None), "a loop")
    os.truncate("out.ptyr", 5000)
    assert_one_line(ptyforge("check", config, status=None), "truncated")


@pytest.mark.parametrize("chunks", [(1, 8, 8), (5, 4, 8)])
def test_a_chunk_that_decodes_to_too_little(scan, chunks, monkeypatch):
    scan.write(chunks=chunks, compression="gzip")
    with h5py.File(scan.path, "r+") as file:
        file["frames"].id.write_direct_chunk((0, 0, 0), zlib.compress(bytes(64)))
    assert "its chunk is damaged" in refusal(scan.config(), status=3)
    # Of several threads, any may be the first to ask for one of the chunk's frames.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert "cannot read frame 0" in refusal(scan.config(), status=3)


@pytest.mark.parametrize(
    ("inner", "message"),
    [("scan.h5", "in a loop"), ("lost.h5", "lost.h5:frames is missing"), ("100%%", "100%:frames")],
)
def test_virtual_datasets_of_virtual_datasets(scan, inner, message):
    for path, source in [("scan.h5", "middle.h5"), ("middle.h5", inner)]:
        layout = h5py.VirtualLayout(scan.counts.shape, "f8")
        layout[:] = h5py.VirtualSource(source, "frames", scan.counts.shape)
        with h5py.File(path, "a") as file:
            file.pop("frames", None)
            file.create_virtual_dataset("frames", layout)
    assert message in refusal(scan.config(), status=3)


def test_short_virtual_sources_serve_as_far_as_they_go(scan):
    """Two writers took the frames in turn, until the scan was aborted."""
    layout = h5py.VirtualLayout(scan.counts.shape, "f8")
    with h5py.File("source.h5", "w") as source, h5py.File(scan.path, "r+") as file:
        for turn in range(2):
            source[f"w{turn}"] = scan.counts[turn:9:2]
            layout[turn::2] = h5py.VirtualSource("source.h5", f"w{turn}", (6, 8, 8))[:5]
        del file["frames"]
        file.create_virtual_dataset("frames", layout)
    assert "cannot read frame 9" in refusal(scan.config(), status=3)
    box = {"scans.scan.data.positions.bounding_box.fast_axis_bounds": [0, 9]}
    np.testing.assert_array_equal(prepare(scan.config(), box).counts, scan.counts[:9] * scan.mask)


def test_a_virtual_dataset_without_an_end(scan):
    layout = h5py.VirtualLayout((1, 8, 8), "f8", maxshape=(None, 8, 8))
    source = h5py.VirtualSource("source.h5", "frames", (1, 8, 8), maxshape=(None, 8, 8))
    layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
    with h5py.File("source.h5", "w") as other, h5py.File(scan.path, "r+") as file:
        other.create_dataset("frames", data=scan.counts, maxshape=(None, 8, 8))
        del file["frames"]
        file.create_virtual_dataset("frames", layout)
    assert_prepares_to(scan.config(), scan)


def test_a_file_that_its_writer_still_holds_is_read(scan):
    with h5py.File("live.h5", "w", libver="latest") as file:
        file.create_dataset("frames", data=scan.counts, maxshape=(None, 8, 8))
        file.swmr_mode = True
        assert_prepares_to(scan.config(), scan, {"scans.scan.data.intensities.file": "live.h5"})


TRAPS = ["%n%n%n%n", "%s%s%s%s%1$s%999999d", "$(touch trap)`touch trap`;touch trap"]


@pytest.mark.parametrize("text", TRAPS)
def test_text_is_taken_literally_in_a_good_job(text):
    scan = Scan(side=8, frames=10, name=text)
    with h5py.File(scan.path, "r+") as file:
        file.move("frames", text)
    config = scan.config(IDLE)
    config["scans"][text]["data"] |= {"save": "link", "dfile": f"{text}.ptyd"}
    config["scans"][text]["data"]["intensities"]["key"] = text
    config |= {"engines": {text: IDLE}, "verbose_level": "debug"}
    config["io"] = {"home": text, "rfile": "%(run)s" + text.replace("%", "%%") + ".ptyr"}
    name, output = write_config(config, f"{text}.json"), f"{text}/{text}{text}.ptyr"
    assert f"wrote {output}" in ptyforge("run", name).stderr
    assert f"scan {text}" in ptyforge("check", name).stdout
    assert output in ptyforge("batch", name).stdout
    ptyforge("plot", output, "-o", f"{text}.png")
    ptyforge("export", output, "-o", f"{text}.tif")
    write_cxi(scan, f"{text}.cxi")
    ptyforge("init", f"{text}.cxi", "-o", name, "--device", "cpu")
    assert json.loads(Path(name).read_text())["scans"]["scan"]["data"]["file"] == f"{text}.cxi"
    with h5py.File(output) as file:
        assert list(file["content/obj"]) == [f"S{text}G00"]
    assert all(Path(f"{text}.{ending}").exists() for ending in ("png", "tif", "ptyd.part000"))
    assert not Path("trap").exists()


@pytest.mark.parametrize("text", TRAPS)
def test_text_is_taken_literally_in_a_message(scan, text):
    write_nexus(scan)
    with h5py.File("scan.nxs", "r+") as file:
        file["entry_1/instrument_1/detector_1/distance"].attrs["units"] = text
    assert text in refusal(auto("scan.nxs"), status=3)
    Path("positions.csv").write_text(f"a{text.replace(';', '')},b\n1,2\n3,4\n")
    for status, key, value, shown in [
        (2, text, 1, text),
        (2, "engines.e0.name", text, text),
        (2, "device.type", text, text),
        (2, "io.rfile", "%" + text[1:], text[1:20]),
        (2, "scans.scan.sample", text, text),
        (3, "scans.scan.sample", f"{text}.ptyr", text),
        (3, "scans.scan.data.mask.file", text, text),
        (3, "scans.scan.data.mask.key", text, text),
        (3, "scans.scan.data.positions", {"file": "positions.csv"}, text.replace(";", "")),
        (4, "io.home", f"scan.h5/{text}", text),
    ]:
        assert shown in refusal(scan.config(), {key: value}, status=status)
    for words in ([text], ["run", text], ["params", text], ["run", "job.json", f"--{text}"]):
        assert text in ptyforge(*words, status=2).stderr
    assert not Path("trap").exists()
