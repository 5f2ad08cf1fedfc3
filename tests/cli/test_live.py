"""Scans that are reconstructed while they are written."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from beamline import write_eiger
from live import SWMR, Follower, SwmrWriter, frame_indices, swmr_keys
from microscope import Microscope
from program import (
    PROGRAM,
    ROOT,
    assert_same_bits,
    flags,
    least_memory,
    ptyforge,
    read_result,
    reconstruct,
    refusal,
    write_config,
)
from scan import IDLE, Scan
from stopping import stop_after

ALL = range(24)


@pytest.fixture
def scan():
    return Scan(side=16, frames=len(ALL), probe_modes=1)


def warnings_of(log):
    """All but the final verdict, which is poor after so few iterations. Previews give none."""
    assert log.count("the misfit is") <= 1
    return [line for line in log.splitlines() if "warning" in line and "misfit" not in line]


def only(numbers):
    """The settings that make the finished file give just those frames."""
    return {"scans.scan.data.frameorder.indices": list(numbers)}


@pytest.mark.sanitized
def test_each_frame_joins_once_when_it_has_its_position(scan):
    config = scan.config()
    with Follower(config, swmr_keys(), {"io.picture": True}) as run:
        run.wait_until(lambda: "waiting: cannot read live.h5" in run.log)
        writer = SwmrWriter(scan)
        writer.write_frames(range(10))
        writer.write_positions([*range(6), 14, 15])
        early = run.wait_for(range(6))
        picture = Path("live.png").read_bytes()
        writer.write_frames([15, 20])
        writer.write_positions([9, 7])
        later = run.wait_for([*range(6), 7, 9, 15])
        np.testing.assert_array_equal(later.positions, scan.corners[frame_indices()] * scan.pixel)
        assert Path("live.png").read_bytes() != picture and np.isfinite(early.object).all()
        with h5py.File("live.ptyr") as file:
            assert not file["ptyforge/finished"][()]
        writer.write(ALL[::-1])
        result = run.end()
        writer.close()
    assert not warnings_of(run.log) and frame_indices() == list(ALL)
    assert result.summary["live"]["arrived"] == 24 and result.summary["live"]["joins"] >= 2
    assert_same_bits(result, reconstruct(config))


@pytest.mark.parametrize("layout", [{"sources": 3}, {"shape": (4, 6)}])
def test_a_lost_frame_is_named_and_holds_up_nothing(scan, layout):
    config, kept = scan.config(), [number for number in ALL if number not in (2, 8, 9)]
    writer = SwmrWriter(scan, **layout)
    with Follower(config, swmr_keys()) as run:
        writer.write(kept[:4])
        run.wait_for(kept[:4])
        writer.write(kept[4:])
        run.wait_for(kept)
        writer.finish()
        result = run.end()
    (warning,) = warnings_of(run.log)
    assert "21 of 24 frames. Lost: frame 2, 8 to 9" in warning
    assert frame_indices() == kept
    assert_same_bits(result, reconstruct(config, only(kept)))


def test_a_preview_that_cannot_be_written_is_told_of_and_tried_again(scan):
    writer = SwmrWriter(scan)
    writer.write(range(5))
    with Follower(scan.config(), swmr_keys(), {"io.picture": True}) as run:
        run.wait_for(range(5))
        Path("live.png").unlink()
        Path("live.png").mkdir()
        writer.write([5])
        run.wait_for(range(6))
        run.wait_until(lambda: "going on without the picture" in run.log)
        Path("live.png").rmdir()
        writer.write([6])
        run.wait_for(range(7))
        assert Path("live.png").is_file()
    writer.close()


def test_a_silent_writer_ends_in_a_time_out_and_a_result(scan):
    writer = SwmrWriter(scan)
    writer.write(range(15))
    with Follower(scan.config(), swmr_keys(timeout=0.3)) as run:
        result = run.end()
    writer.close()
    assert "warning: scan: timed out" in run.log and "Missing: frame 15 to 23" in run.log
    assert_same_bits(result, reconstruct(scan.config(), only(range(15))))


def test_a_signal_saves_what_there_is_and_resuming_follows_on(scan):
    config, writer = scan.config({"name": "DM"}), SwmrWriter(scan)
    writer.write(range(9))
    with Follower(config, swmr_keys(), {"engines.e0.numiter": 10**9}) as run:
        run.wait_for(range(9))
        Path("live.ptyr").unlink()
        run.process.send_signal(signal.SIGTERM)
        run.end(128 + signal.SIGTERM)
    assert "the fit to 9 frames is in live.ptyr" in run.log and frame_indices() == list(range(9))
    with Follower(config, swmr_keys(), extra=["--resume"]) as run:
        writer.write(ALL[9:])
        assert_same_bits(run.end(), reconstruct(config))
    writer.close()


def test_a_signal_reaches_a_job_of_a_batch_that_waits_for_frames(scan):
    config = write_config(scan.config())
    command = [PROGRAM, "batch", config, *flags(swmr_keys())]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as batch:
        assert "waiting" in batch.stderr.readline()
        batch.terminate()
        assert "cancelled while waiting" in batch.communicate()[0]
    assert batch.returncode == 128 + signal.SIGTERM


def test_a_checkpoint_from_after_the_scan_is_resumed(scan):
    config, writer = scan.config(), SwmrWriter(scan)
    writer.write(ALL)
    writer.finish()
    stop_after(config, 4, swmr_keys())
    result = reconstruct(config, swmr_keys(), extra=["--resume"])
    assert result.summary["resumed_from"] == 4
    assert_same_bits(result, reconstruct(config))


@pytest.mark.parametrize("ranks", [None, 2])
def test_streamed_and_on_several_ranks(scan, ranks):
    config, writer = scan.config(), SwmrWriter(scan, sources=2)
    limit = least_memory(config, ranks=ranks)
    limit["device.memory_limit"] += 4096  # the bands of a part of the scan may be wider
    with Follower(config, swmr_keys(), limit, ranks=ranks) as run:
        for end in 1, 13:
            writer.write(range(end))
            run.wait_for(range(end))
        writer.write(ALL[13:])
        result = run.end()
    writer.close()
    assert result.summary["bytes"]["uploaded"] > 0 and result.summary["ranks"] == (ranks or 1)
    assert_same_bits(result, reconstruct(config, ranks=ranks))


STILL = {"name": "LSQML", "step": 1e-30, "momentum": 0, "record_local_error": True}
STILL |= {"numiter": 10**9, "probe_update_start": 10**9}
REFINING = {"position_refinement": {"method": "gradient", "start": 10**8}}


def photon_errors(path):
    with h5py.File(path) as file:
        return file["ptyforge/frame_errors/SscanG00"][:, 1]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "engine, is_streamed, plan_error, reloads",
    [(REFINING, True, 0.3, 1), ({"batches": 1}, False, 0, 1), ({}, False, 1e3, 2)],
)
def test_frames_join_in_place_and_meet_their_own_positions(
    engine, is_streamed, plan_error, reloads
):
    """The engine changes nothing, so each frame's error is that of a run on the finished file."""
    scan = Scan(side=16, frames=160, probe_modes=1)
    scan.corners = scan.corners + scan.rng.uniform(-0.5, 0.5, scan.corners.shape)
    scan.corners[150] += 40  # which only the set points foretell
    scan.counts[100] = 0
    scan.write()
    settings = {"scans.scan.subpixel": True, "scans.scan.data.mirror_positions": [True, False]}
    reconstruct(scan.config(IDLE), settings)
    settings["scans.scan.sample"] = str(Path("out.ptyr").rename("start.ptyr"))  # it has an origin
    config = scan.config(engine | STILL)
    reconstruct(config, settings, {"engines.e0.numiter": 1})
    expected = dict(zip(frame_indices("out.ptyr"), photon_errors("out.ptyr"), strict=True))
    if is_streamed:
        settings["device.memory_limit"] = (
            least_memory(config, settings)["device.memory_limit"] + 50_000
        )
    order = [0, *scan.rng.permutation(range(1, 150)), 150, 151]  # the first anchors the grid
    writer = SwmrWriter(scan, error=plan_error)
    writer.write(order[:64])
    with Follower(config, swmr_keys(), settings) as run:
        for start, end in (64, 64), (64, 149), (149, 150), (150, 152):
            writer.write(order[start:end])
            preview = run.wait_for(set(order[:end]) - {100})
            found = photon_errors("live.ptyr")
            np.testing.assert_allclose(found, [expected[i] for i in frame_indices()], rtol=1e-3)
            np.testing.assert_allclose(
                preview.positions * [-1, 1], scan.corners[frame_indices()] * scan.pixel, atol=1e-12
            )
        with h5py.File("live.ptyr") as file:
            assert file["ptyforge/live/reloads"][()] == reloads < file["ptyforge/live/joins"][()]
    writer.close()
    assert ("are streamed" in run.log) == is_streamed
    assert run.log.count("LSQML 1/") == 1  # not at every join


def misfit(scan, result):
    """The mean square error of the amplitudes in the last frames; photon noise gives 0.25."""
    corners = np.rint((result.positions[64:] - result.origin) / scan.pixel).astype(int) - 8
    waves = np.array([result.object[:, y : y + 16, x : x + 16] for y, x in corners]) * result.probe
    error = abs(scan.forward(waves[:, 0])) - np.sqrt(scan.counts[64:119])
    return (error[:, scan.mask] ** 2).mean()


def test_frames_join_in_place_after_the_only_engine_has_ended():
    scan = Scan(side=16, frames=120, probe_modes=1)
    writer = SwmrWriter(scan)

    def report(name):
        with h5py.File("live.ptyr") as file:
            return file["ptyforge/live"][name][()]

    writer.write(range(64))
    with Follower(scan.config({"name": "LSQML", "numiter": 3}), swmr_keys()) as run:
        run.wait_for(range(64))
        run.wait_until(lambda: report("iterations") == 3)
        writer.write(range(64, 119))
        run.wait_until(lambda: len(frame_indices()) == 119 and report("iterations") >= 6)
        assert report("reloads") == 1
    writer.close()


def engines_in_preview():
    with h5py.File("live.ptyr") as file:
        records = file["content/runtime/iter_info"].values()
        return {record["engine"][()].decode() for record in records}


@pytest.mark.parametrize("first", ["DM", "the recipe's"])
def test_a_scan_is_loaded_once_and_later_engines_wait_for_a_pause(first):
    """Each burst leaves the first engine ample time to end."""
    scan = Scan(side=16, frames=120, probe_modes=1)
    config, writer = scan.config(), SwmrWriter(scan)
    if first != "DM":
        del config["engines"]
    writer.write(range(64))
    with Follower(config, swmr_keys(), {"verbose_level": "debug"}) as run:
        for end in 64, 80, 96, 112:
            writer.write(range(end - 16, end))
            run.wait_for(range(end))
            time.sleep(0.3)
        assert "ML" not in engines_in_preview()
        run.wait_until(lambda: "ML" in engines_in_preview())
        writer.write(range(112, 120))
        writer.close()
        result = run.end()
    joins = re.findall(r"live: (\d+) frames joined (.*) after (.*) ms: (.*)", run.log)
    counts, ways, delays, steps = zip(*joins, strict=True)
    totals = np.cumsum([int(count) for count in counts])
    assert totals[-1] == 120 and ways[0] == "by loading"
    assert {way for way, total in zip(ways, totals, strict=True) if 64 < total <= 112} == {
        "in place"
    }
    for delay, text in zip(delays, steps, strict=True):
        parts = [float(step.split()[-1]) for step in text.split(", ")]
        assert sum(parts) == pytest.approx(float(delay), abs=1.3)  # each of 24 may be rounded
    report = result.summary["live"]
    assert 1e3 * report["final_delay"] == pytest.approx(float(delays[-1]), abs=0.1)
    assert 1e3 * report["longest_delay"] == pytest.approx(max(map(float, delays[:-1])), abs=0.1)
    assert_same_bits(result, reconstruct(config))


@pytest.mark.parametrize("name", ["DM", "ML", "EPIE"])
def test_the_preview_converges_as_frames_join_in_place(name):
    scan = Scan(side=16, frames=120, probe_modes=1)
    config = scan.config({"name": name, "numiter": 10**9})
    writer = SwmrWriter(scan)
    writer.write(range(64))
    with Follower(config, swmr_keys()) as run:
        run.wait_for(range(64))
        writer.write(range(64, 119))
        run.wait_until(
            lambda: len(frame_indices()) == 119 and misfit(scan, read_result("live.ptyr")) < 0.5
        )
        with h5py.File("live.ptyr") as file:
            assert (
                file["ptyforge/live/reloads"][()] == 1
                and len(file["content/runtime/iter_info"]) <= 100
            )
    writer.close()


def test_blank_first_frames_and_too_few_give_no_image_yet(scan):
    scan.counts[:4] = 0
    scan.write()
    config, writer = scan.config(), SwmrWriter(scan)
    writer.write(range(2))
    with Follower(config, swmr_keys(), {"min_frames_for_recon": 4}) as run:
        writer.write([2, 3])
        run.wait_until(lambda: "no image from the frames so far" in run.log)
        writer.write(range(4, 12))
        run.wait_for(range(4, 12))
        writer.write(ALL[12:])
        assert_same_bits(run.end(), reconstruct(config))
    writer.close()


def test_an_electron_scan_is_calibrated_anew_as_it_grows():
    scope = Microscope(rotation=40, defocus=60, steps=16)
    frames = scope.frames().reshape(256, 32, 32)
    frames[:64] = frames[:64].mean(0).round()  # as over vacuum, which shows no rotation
    data = {"name": "SwmrLoader", "energy": "200 kV", "semi_angle": 0.025, "calibrate": True}
    data["intensities"] = {"file": "live.h5", "key": "frames", "live_key": "key"}
    data["positions"] = {"raster": {"steps": "0.7 A", "count": [16, 16]}}
    config = {"scans": {"scan": {"data": data}}, "engines": {"a": STILL}}
    with h5py.File("live.h5", "w", **SWMR) as file:
        file.create_dataset("frames", data=frames, chunks=(1, 32, 32))
        key = file.create_dataset("key", data=np.arange(256) < 64, dtype="i4", chunks=True)
        file.swmr_mode = True
        with Follower(config) as run:
            for count, rotation in (64, 0), (240, 40):
                key[:count] = 1
                key.flush()
                down, right = np.diff(run.wait_for(range(count)).positions[:2], axis=0)[0]
                assert np.degrees(np.arctan2(down, right)) == pytest.approx(rotation, abs=3)


def test_planned_positions_and_a_selection(scan):
    config, writer = scan.config(), SwmrWriter(scan)
    planned = {**config["scans"]["scan"]["data"]["positions"], "skip": 2}
    settings = {"scans.scan.data.positions": planned}
    with Follower(config, swmr_keys() | settings) as run:
        writer.write_frames(range(11))
        run.wait_for(range(0, 11, 2))
        writer.write_frames(ALL[11:])
        assert_same_bits(run.end(), reconstruct(config, settings))
    writer.close()


def test_a_series_of_eiger_files_in_any_order(scan):
    write_eiger(scan)
    config = scan.config()
    config["scans"]["scan"]["data"] = data = json.loads(
        (ROOT / "templates/eiger.json").read_text()
    )["scans"]["scan"]["data"] | {"shape": 16}
    for number, first in (1, 1), (2, 17):
        with h5py.File(f"scan_data_{number:06}.h5", "r+") as file:
            file["entry/data/data"].attrs["image_nr_low"] = first
    expected = reconstruct(config)
    files = {path: path.read_bytes() for path in Path().glob("scan_[md]*.h5")}
    master, first, second = sorted(files, key=lambda path: ("master" not in path.name, path))
    for path in files:
        path.unlink()
    data.update(timeout=60, energy=8.0, distance=1.0, psize=1e-4, center=[11, 16])
    with Follower(config) as run:
        first.write_bytes(files[first][:-100])
        second.write_bytes(files[second])
        run.wait_for(range(16, 24))
        first.write_bytes(files[first])
        run.wait_for(ALL)
        master.write_bytes(files[master])
        assert_same_bits(run.end(), expected)
    second.unlink()
    assert "16 frames" in ptyforge("check", "live.json").stdout


def test_the_template_follows_a_scan(scan):
    writer = SwmrWriter(scan)
    writer.write(ALL)
    shutil.copy(ROOT / "templates/live.json", "job.json")
    assert "24 frames" in ptyforge("check", "job.json").stdout
    result = reconstruct("job.json", {"device.type": "cpu", "engines": scan.config()["engines"]})
    writer.close()
    assert result.summary["live"]["arrived"] == len(result.positions) == 24


@pytest.mark.parametrize(
    "key, value, status, message",
    [
        ("intensities.live_key", "keys/frame", 3, "keys/frames"),
        ("positions.live_fast_key", None, 2, "live_fast_key: found no such key"),
        ("intensities.file", "never.h5", 3, "time-out of 0.2 s (cannot read never.h5"),
        ("positions", {"file": "scan_start.ptyr"}, 2, "an earlier result"),
    ],
)
def test_what_waiting_cannot_mend_is_named(scan, key, value, status, message):
    SwmrWriter(scan).close()
    settings = {"scans.scan.data.start_timeout": 0.2, f"scans.scan.data.{key}": value}
    assert message in refusal(scan.config(), swmr_keys(), settings, status=status)


def test_auto_follows_only_an_eiger(scan):
    data = {"name": "Auto", "file": scan.path, "timeout": 60, "positions": {"file": "none.csv"}}
    assert "SwmrLoader" in refusal(scan.config(), {"scans.scan.data": data}, status=3)


@pytest.mark.shared
@pytest.mark.parametrize(
    "words, missing",
    [
        ("--pattern bursts --group 5 --lag 0.2 swmr live.h5", []),
        ("--pattern random --lag -0.2 --drop 3 swmr live.h5 --writers 4", [3]),
        ("--die-after 16 swmr live.h5", ALL[16:]),
    ],
)
def test_the_replayed_beamline(scan, shared, words, missing):
    for module in "cbor2", "zmq":  # the script imports them for its streams
        pytest.importorskip(module)
    with h5py.File("replayed.h5", "w") as file:
        file["frames"] = scan.counts.astype("u4")
        file["pos_y"], file["pos_x"] = scan.corners.T * scan.pixel
    command = [sys.executable, shared / "bench/replay.py", "replayed.h5", "--rate", "40"]
    with subprocess.Popen([*command, *words.split()], stdout=subprocess.PIPE) as beamline:
        data = json.loads(beamline.stdout.readline())["data"] | {"timeout": 3}
        settings = {f"scans.scan.data.{key}": value for key, value in data.items()}
        result = reconstruct(scan.config(), settings)
    kept = [number for number in ALL if number not in missing]
    assert frame_indices("out.ptyr") == kept and result.summary["live"]["joins"] > 1
    assert bool(warnings_of(result.log)) == bool(missing)
    assert_same_bits(result, reconstruct(scan.config(), only(kept)))
