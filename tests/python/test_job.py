"""A job that is stepped, started from arrays, interrupted and given more frames."""

import io
import logging
import signal
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import ptyforge
import pytest
from checks import ENDLESS, assert_same
from live import SwmrWriter, swmr_keys
from PIL import Image
from program import distance
from scan import DETECTOR_PIXEL, DISTANCE, ENERGY, IDLE, Scan

GEOMETRY = {"energy": ENERGY, "distance": DISTANCE, "psize": DETECTOR_PIXEL}


def bare(scan, *engines):
    """A config that names neither data nor starting values."""
    config = scan.config(*engines)
    block = config["scans"]["scan"]
    del block["illumination"], block["sample"]
    block["data"] = dict(GEOMETRY)
    return config


def in_rows(scan):
    """Frames and positions from top to bottom, so that each later part makes the object grow."""
    order = np.argsort(scan.corners[:, 0], kind="stable")
    return scan.counts[order], scan.corners[order] * scan.pixel


@pytest.mark.parametrize("steps", [[1] * 9, [2, 0, 5, 100], [None]])
def test_stepping_gives_the_bits_of_one_run(scan, steps):
    refining = {"name": "LSQML", "position_refinement": {"method": "gradient"}}
    config = scan.config({"name": "DM"}, refining, {"name": "ML"})
    with ptyforge.Job(config) as job:
        assert job.iterations_left == 9
        for count in steps:
            job.iterate(count)
            assert len(job.result().errors) == 9 - job.iterations_left
        assert_same(job.result(), ptyforge.reconstruct(config))
    with pytest.raises(ptyforge.ConfigError, match="closed"):
        job.result()


def test_stepping_gives_the_bits_of_the_default_recipe(config):
    del config["engines"]
    with ptyforge.Job(config) as job:
        while job.iterations_left:
            job.iterate(37)
            result = job.result()
    assert_same(result, ptyforge.reconstruct(config))


def test_a_job_follows_a_live_scan(scan, config):
    writer = SwmrWriter(scan)
    writer.write(range(7))
    with ptyforge.Job(config, overrides=swmr_keys()) as job:
        job.iterate(2)
        assert len(job.result().positions) == 7 and len(job.result().errors) == 2
        writer.write(range(7, 12))
        job.iterate()
        assert_same(job.result(), ptyforge.reconstruct(config))
    writer.close()


def test_the_output_is_written_at_the_end(config, tmp_path):
    with ptyforge.Job(config, output="end.ptyr") as job:
        job.iterate(2)
        job.save("now.ptyr")
        assert_same(ptyforge.load("now.ptyr"), job.result())
        assert not (tmp_path / "end.ptyr").exists()
        job.iterate()
        assert_same(ptyforge.load("end.ptyr"), job.result())


def test_arrays_start_a_job_as_an_earlier_result_does(scan, config):
    expected = ptyforge.reconstruct(config)
    block = config["scans"]["scan"]
    block["illumination"] = {"aperture": {"form": "rect"}, "propagation": {"parallel": 1e-3}}
    block["sample"] = {"fill": 0.5}
    starts = {"probe": scan.start_probe, "object": scan.start_object[0].astype("c16")}
    assert_same(ptyforge.reconstruct(config, **starts), expected)
    with ptyforge.Job(config, **starts) as job:
        starts["probe"][:] = 0  # it has been copied
        job.iterate()
        assert_same(job.result(), expected)


def test_a_finished_result_is_not_taken_for_one_from_another_start(scan, config):
    options = {"output": "out.ptyr", "resume": True}
    first = ptyforge.reconstruct(config, probe=scan.start_probe, **options)
    second = ptyforge.reconstruct(config, probe=scan.probe, **options)
    assert distance(second.probe, first.probe) > 0.01


@pytest.mark.parametrize(
    "probe, message",
    [
        (np.zeros((16, 16)), "all zeros"),
        (np.full((16, 16), np.nan), "not finite"),
        (np.ones(16), "shape"),
        ([["a"]], "numbers"),
    ],
)
def test_a_bad_start_is_refused(config, probe, message):
    with pytest.raises(ptyforge.DataError, match=message):
        ptyforge.Job(config, probe=probe)


def test_an_interrupt_leaves_the_job_usable(config):
    def interrupt(progress):
        if progress.iterations in (2, 5):
            signal.raise_signal(signal.SIGINT)

    with ptyforge.Job(config, progress=interrupt) as job:
        for count, left in (None, 4), (3, 1):  # the second comes in the call's last iteration
            with pytest.raises(KeyboardInterrupt):
                job.iterate(count)
            assert job.iterations_left == left
        job.iterate()
        assert_same(job.result(), ptyforge.reconstruct(config))


def test_a_call_that_is_interrupted_as_its_thread_starts_does_nothing(scan, monkeypatch):
    frames, positions = in_rows(scan)
    late = []

    def interrupt(thread):
        late.append(thread)
        raise KeyboardInterrupt

    with ptyforge.Job(bare(scan), frames[:8], positions[:8]) as job:
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", interrupt)
            with pytest.raises(KeyboardInterrupt):
                job.add_frames(frames[8:], positions[8:])
            with pytest.raises(KeyboardInterrupt):
                job.save("late.ptyr")
        for thread in late:
            thread.start()
            thread.join()
        job.iterate()
        assert len(job.result().positions) == 8 and not Path("late.ptyr").exists()


def test_a_second_interrupt_does_not_wait_for_the_job(config, monkeypatch):
    may_end, threads, real_join = threading.Event(), [], threading.Thread.join

    def press_and_block(*arguments):
        signal.raise_signal(signal.SIGINT)
        assert may_end.wait(20)

    def interrupt(thread):
        threads.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(ptyforge._api, "run", press_and_block)
    monkeypatch.setattr(threading.Thread, "join", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ptyforge.reconstruct(config)
    assert threads[0].is_alive()
    may_end.set()
    real_join(threads[0])


def test_a_callback_that_uses_its_job_is_refused(config):
    with ptyforge.Job(config, overrides=ENDLESS, progress=lambda _: job.result()) as job:
        with pytest.raises(ptyforge.ConfigError, match="its own callbacks"):
            job.iterate()
        assert len(job.result().errors) == 1


def test_a_result_draws_itself(config):
    result = ptyforge.reconstruct(config)
    picture = np.array(Image.open(io.BytesIO(result._repr_png_())))
    other = replace(result, object=result.object[:, ::-1])._repr_png_()
    assert picture.std() > 10 and (picture != np.array(Image.open(io.BytesIO(other)))).any()


def test_frames_added_before_the_first_iteration_give_the_bits_of_one_array(scan):
    config, (frames, positions) = bare(scan), in_rows(scan)
    with ptyforge.Job(config, mask=scan.mask) as job:
        buffer = np.empty((4, 16, 16))
        for start, dtype in (0, "f8"), (4, "u2"), (8, "f8"):
            buffer[:] = frames[start : start + 4]
            job.add_frames(buffer.astype(dtype, copy=False), positions[start : start + 4])
        job.iterate()
        assert_same(job.result(), ptyforge.reconstruct(config, frames, positions, scan.mask))


@pytest.mark.parametrize(
    "engine", [IDLE, {"name": "ML", "position_refinement": {"method": "gradient"}}]
)
def test_the_estimate_stays_in_place_as_the_object_grows(scan, engine):
    frames, positions = (array[::-1] for array in in_rows(scan))  # so that it grows at the top
    starts = {"probe": scan.start_probe, "object": scan.start_object}
    with ptyforge.Job(bare(scan, engine), frames[:6], positions[:6], **starts) as job:
        job.iterate()
        before = job.result()
        job.add_frames(frames[6:], positions[6:])
        after = job.result()
    assert after.object.shape[1] > before.object.shape[1]
    np.testing.assert_allclose(after.probe, before.probe, atol=1e-5)
    np.testing.assert_allclose(after.positions, [*before.positions, *positions[6:]], atol=1e-12)
    np.testing.assert_array_equal(after.errors, before.errors)
    patch = before.object[0, 8:-8, 8:-8]
    windows = np.lib.stride_tricks.sliding_window_view(after.object[0], patch.shape)
    ((y, x),) = np.argwhere((windows == patch).all((2, 3)))
    growth = np.rint((positions[:6].min(0) - positions.min(0)) / scan.pixel)
    assert np.abs([y, x] - growth - 8).max() <= (engine is not IDLE)  # which narrows its margin


@pytest.mark.parametrize(
    "keys",
    [
        {"slices": {"count": 2, "thickness": 1e-4}},
        {"varying_probe": {"eigenprobes": 1, "intensity": True}},
    ],
)
def test_slices_and_a_varying_probe_are_carried_over(keys):
    scan = Scan(side=16, frames=30, probe_modes=1, flux_spread=0.2 * ("varying_probe" in keys))
    config = bare(scan, {"name": "LSQML", "numiter": 30})
    config["scans"]["scan"] |= keys
    frames, positions = scan.counts, scan.corners * scan.pixel
    with ptyforge.Job(config, frames, positions, probe=scan.start_probe) as job:
        job.iterate()
        job.add_frames(frames[:1], positions[:1])
        job.iterate(1)
        errors = job.result().errors[:, 1]
    assert errors[-1] < 1.5 * errors[-2] < 0.3 * errors[0]


@pytest.mark.parametrize("name", ["DM", "LSQML"])
def test_frames_that_join_between_single_iterations_end_as_well_fitted(name):
    scan = Scan(side=16, frames=60, probe_modes=1, photons=100)
    config, (frames, positions) = bare(scan, {"name": name}, {"name": "ML"}), in_rows(scan)
    options = {"overrides": {"engines.e0.numiter": 40, "engines.e1.numiter": 40}}
    options["probe"] = scan.start_probe
    with ptyforge.Job(config, frames[:20], positions[:20], **options) as job:
        for start in range(20, 60, 5):
            job.iterate(1)
            job.add_frames(frames[start : start + 5], positions[start : start + 5])
        assert distance(job.result().probe, scan.start_probe) > 0.01
        job.iterate()
        result = job.result()
    np.testing.assert_array_equal(result.positions, positions)
    assert len(result.errors) == 8 + 80
    whole = ptyforge.reconstruct(config, frames, positions, **options)
    assert result.errors[-1, 1] <= 1.1 * whole.errors[-1, 1]


def test_frames_that_are_refused_leave_the_job_as_it_was(scan):
    frames, positions = in_rows(scan)
    with ptyforge.Job(bare(scan), frames[:8], positions[:8]) as job:
        job.iterate(2)
        before = job.result()
        for message, *wrong in [
            ("8 × 16 pixels", frames[8:, :8], positions[8:]),
            ("new frame 0 is nan", frames[8:], positions[8:] * np.nan),
            ("too far apart.*4 frames .* left out", frames[8:], positions[8:] * 1e6),
        ]:
            with pytest.raises(ptyforge.DataError, match=message):
                job.add_frames(*wrong)
            assert_same(job.result(), before)
        with pytest.raises(ptyforge.ConfigError, match="no scan with the label"):
            job.add_frames(frames[8:], positions[8:], scan="other")
        job.add_frames(frames[8:], positions[8:])
        job.iterate()
        assert len(job.result().positions) == 12


def test_a_job_outlives_first_frames_that_are_blank(scan):
    frames, positions = in_rows(scan)
    with ptyforge.Job(bare(scan)) as job:
        job.add_frames(0 * frames[:2], positions[:2])
        with pytest.raises(ptyforge.DataError, match="no counts"):
            job.iterate(1)
        job.add_frames(frames[2:], positions[2:])
        np.testing.assert_array_equal(job.result().positions, positions[2:])


def test_a_scan_from_a_file_takes_no_frames(scan, config):
    with ptyforge.Job(config) as job, pytest.raises(ptyforge.ConfigError, match="not .Arrays"):
        job.add_frames(*in_rows(scan))


def test_a_blank_frame_is_named_once(scan, caplog):
    frames, positions = in_rows(scan)
    frames[7] = 0
    with caplog.at_level(logging.INFO), ptyforge.Job(bare(scan)) as job:
        for part in np.split(np.arange(12), [6, 9]):
            job.add_frames(frames[part], positions[part])
            job.iterate(1)
        assert len(job.result().positions) == 11
    assert caplog.text.count("frame 7 is blank") == caplog.text.count("memory plan") == 1


def test_a_result_has_the_slices_and_the_eigenprobes_and_can_start_another(scan):
    config = scan.config({"name": "LSQML", "numiter": 5})
    plain = ptyforge.reconstruct(config)
    assert plain.slices is plain.slice_depths is plain.eigenprobes is plain.probe_weights is None
    block = config["scans"]["scan"]
    block |= {"slices": {"count": 3, "spacing": 1e-5}, "varying_probe": {"eigenprobes": 2}}
    found = ptyforge.reconstruct(config, output="thick.ptyr")
    assert distance(found.slices.prod(0), found.object[0]) < 1e-6
    np.testing.assert_allclose(found.slice_depths, [0, 1e-5, 2e-5])
    assert found.eigenprobes.shape == (2, scan.side, scan.side)
    assert found.probe_weights.shape == (scan.frames, 3) and found.probe_weights.std(0).all()
    for name, array in vars(ptyforge.load("thick.ptyr")).items():
        np.testing.assert_array_equal(array, getattr(found, name))
    with ptyforge.Job(config, object=found.slices) as job:
        np.testing.assert_array_equal(job.result().slices, found.slices)
