"""Signals, checkpoints and resuming; kills and full disks."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import (
    MPIRUN,
    PROGRAM,
    ROOT,
    assert_close,
    assert_same_bits,
    flags,
    least_memory,
    ptyforge,
    read_result,
    reconstruct,
    streamed,
    write_config,
)
from scan import Scan
from stopping import CHECKPOINT, QUIET, preloading, resume, stop_after
from textured import Textured

pytestmark = pytest.mark.sanitized

GRADIENT = {"position_refinement": {"method": "Gradient", "max_shift": 2e-7}}
ENGINES = {
    "DM": [{"name": "DM", "obj_smooth_std": 1, "numiter_contiguous": 3}],
    "RAAR": [{"name": "RAAR", "record_local_error": True, "probe_center_tol": 0.2}],
    "ML": [{"name": "ML", "scale_precond": True, "smooth_gradient": 1, "reg_del2": True}],
    "coarse": [{"name": "ML", "coarse_phase": True, "wavefield_precond": True}],
    "background": [{"name": "ML", "background": True, "floating_intensities": True, **GRADIENT}],
    "LSQML": [{"name": "LSQML", **GRADIENT}],
    "floating": [{"name": "LSQML", "floating_intensities": True}],
    "EPIE": [{"name": "EPIE", "position_refinement": {"start": 0, "amplitude": 1e-7}}],
    "SDR": [{"name": "SDR", "sigma": 0.5}],
    "between": [{"name": "DM", "numiter": 4}, {"name": "RAAR"}],
    "second": [{"name": "DM", "numiter": 2}, {"name": "ML", "ML_type": "auto"}],
}


def job_for(engines, scan=None):
    scan = scan or Scan(side=24, frames=20)
    return scan.config(*({"numiter": 9, **engine} for engine in engines))


def resumed_from(path="out.ptyr"):
    with h5py.File(path) as file:
        return file["ptyforge/resumed_from"][()]


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("name", ENGINES)
def test_resuming_gives_the_same_bits(name, ranks, either_device):
    config = job_for(ENGINES[name])
    expected = reconstruct(config, either_device, ranks=ranks)
    assert resumed_from() == 0 and not CHECKPOINT.exists()
    stop_after(config, 4, either_device, ranks=ranks)
    found = resume(config, either_device, ranks=ranks)
    assert "resuming at iteration 4" in found.log and resumed_from() == 4
    assert_same_bits(found, expected)
    np.testing.assert_array_equal(found.errors, expected.errors)
    np.testing.assert_array_equal(found.positions, expected.positions)
    assert not list(Path().glob("out.checkpoint*"))


@pytest.mark.parametrize(("before", "after"), [(None, 3), (3, 2)])
@pytest.mark.parametrize("name", ["DM", "ML", "LSQML"])
def test_resuming_on_other_ranks_memory_or_device(name, before, after, either_device):
    config = job_for([{**ENGINES[name][0], "numiter": 14}], Scan(frames=40))
    expected = reconstruct(config)
    limits = least_memory(config, ranks=before), least_memory(config, either_device, ranks=after)
    stop_after(config, 4, limits[0], ranks=before)
    found = streamed(config, either_device, limits[1], extra=["--resume"], ranks=after)
    assert resumed_from() == 4
    assert_close(found, expected, 1e-3)


def test_ranks_hand_in_more_than_their_buffers_hold():
    config = job_for([{"name": "DM", "numiter": 3}], Scan(side=128, frames=50, probe_modes=7))
    stop_after(config, 1, ranks=2)
    assert CHECKPOINT.stat().st_size > 2.5 * 2**24
    assert_same_bits(resume(config, ranks=2), reconstruct(config, ranks=2))


def test_an_engine_that_stops_by_itself_stops_at_the_same_place():
    config = Textured(count=5).job({"name": "LSQML", "numiter": 200, "stop_tolerance": 0.05})
    expected = reconstruct(config)
    stop_after(config, len(expected.errors) - 5)
    assert_same_bits(resume(config), expected)


def test_a_checkpoint_can_be_looked_at():
    config = job_for(ENGINES["ML"])
    stop_after(config, 4)
    config["engines"]["e0"]["numiter"] = 4
    found = read_result(CHECKPOINT)
    ptyforge("plot", CHECKPOINT)
    assert_same_bits(found, reconstruct(config))


def start(config, *words, ranks=None, command="run", hangup=signal.SIG_DFL):
    """Returns once the job is iterating."""
    launcher = [MPIRUN, "-n", str(ranks)] if ranks else []
    target = [write_config(config), "-o", "out.ptyr"] if command == "run" else config
    process = subprocess.Popen(
        [*launcher, PROGRAM, command, *target, *QUIET, *words],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup),  # whatever the tests inherited
    )
    while "frames are resident" not in (line := process.stderr.readline()):
        assert line
    return process


def endless():
    return job_for([{"name": "DM", "numiter": 10**8, "numiter_contiguous": 10**4}])


@pytest.mark.parametrize(
    ("number", "ranks"),
    [
        *((number, None) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)),
        *((number, None) for number in (signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2)),
        (signal.SIGUSR1, 3),
    ],
)
def test_a_signal_leaves_a_checkpoint_even_without_autosave(number, ranks):
    done = 0
    for _ in range(2):
        process = start(endless(), "--resume", "--set=io.autosave.active=false", ranks=ranks)
        while " it/s " not in (line := process.stderr.readline()) and "resuming" not in line:
            assert line
        assert not done or f"resuming at iteration {done}," in line
        time.sleep(0.1)
        process.send_signal(number)
        log = process.communicate(timeout=60)[1]
        assert process.returncode == 128 + number
        with h5py.File(CHECKPOINT) as file:
            earlier, done = done, file["ptyforge/engines/e0/iterations"][()]
        assert done > earlier and log.count(f"cancelled after {done} iterations") == 1


def test_under_nohup_a_hangup_is_ignored():
    process = start(endless(), hangup=signal.SIG_IGN)
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.lengthy
def test_checkpoints_by_the_clock_take_little_of_the_time():
    config = job_for([{"name": "DM", "numiter": 1000, "numiter_contiguous": 500}])
    settings = {"io.autosave.seconds": 0, "verbose_level": "debug"}
    found = reconstruct(config, settings)
    assert f"wrote {CHECKPOINT}" in found.log
    assert_same_bits(found, reconstruct(config))
    assert f"wrote {CHECKPOINT}" not in reconstruct(config, {"verbose_level": "debug"}).log
    off = reconstruct(config, settings, {"io.autosave.active": False})
    assert f"wrote {CHECKPOINT}" not in off.log
    # Each takes longer than an iteration does, and is followed by 25 times its time without.
    count = found.log.count(f"wrote {CHECKPOINT}")
    assert count < found.summary["iterations"] / 25


@pytest.mark.lengthy
def test_a_kill_at_any_moment_leaves_result_and_checkpoint_whole():
    config = job_for([{"name": name, "numiter": 12} for name in ["DM", "ML", "LSQML", "RAAR"]])
    often = flags({"io.autosave": {"interval": 1, "rfile": "dump.ptyr"}})
    began = time.monotonic()
    expected = reconstruct(config, extra=often)
    rng, seconds, places = np.random.default_rng(0), time.monotonic() - began, set()
    for _ in range(40):
        os.utime("out.ptyr", (0, 0))  # or a finished result would be kept
        process = start(config, "--resume", *often)
        time.sleep(rng.uniform(0, seconds / 4))
        process.kill()
        assert "error" not in process.communicate()[1].replace("  error ", "")
        assert np.isfinite(read_result("out.ptyr").object).all()
        if process.returncode == 0:
            assert_same_bits(read_result("out.ptyr"), expected)
        elif CHECKPOINT.exists():
            places.add(read_result(CHECKPOINT).errors.tobytes())
    assert len(places) > 3
    assert_same_bits(resume(config), expected)


def test_a_full_disk_at_any_byte_leaves_result_and_checkpoint_whole():
    config = job_for([{"name": "DM"}])
    expected = reconstruct(config)
    stop_after(config, 4)
    before = {path: path.read_bytes() for path in [CHECKPOINT, Path("out.ptyr")]}
    often = flags({"io.autosave": {"interval": 1, "rfile": "dump.ptyr"}})
    statuses = set()
    for room in np.linspace(0, len(before[CHECKPOINT]) - 100, 30).astype(int):

        def fill_disk(room=room):
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        words = ["run", "job.json", "-o", "out.ptyr", "--resume", *QUIET, *often]
        done = ptyforge(*words, status=None, preexec_fn=fill_disk)
        statuses.add(done.returncode)
        assert "warning: cannot write" in done.stderr and not list(Path().glob("*.part"))
        if done.returncode == 0:  # the result fits
            assert_same_bits(read_result("out.ptyr"), expected)
        else:
            assert done.stderr.count("error: cannot write") == 1
            assert Path("out.ptyr").read_bytes() == before[Path("out.ptyr")]
            kept = "the work is kept in" in done.stderr  # as that of a finished run is smaller
            assert kept or CHECKPOINT.read_bytes() == before[CHECKPOINT]
            assert not kept or np.array_equal(read_result(CHECKPOINT).object, expected.object)
        for path, content in before.items():
            path.write_bytes(content)
    assert statuses == {0, 4}
    assert_same_bits(resume(config), expected)


def change_a_count(scan):
    scan.counts[7, [3, 4], 5] += [1, -1]


def change_a_position(scan):
    scan.corners[7, 0] += 1


def drop_a_frame(scan):
    scan.counts, scan.corners = scan.counts[1:], scan.corners[1:]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (change_a_count, "its counts or its mask"),
        (change_a_position, "its positions"),
        (drop_a_frame, "its number of frames"),
        ({"engines.e0.alpha": 0.5}, "engines.e0.alpha was 1 and is 0.5"),
        ({"scans.scan.data.energy": 9}, "scans.scan.data.energy was 8 and is 9"),
        ({"engines.e1": {"name": "ML"}}, "engines.e1 was left out"),
        ({"seed": 2}, "seed was 0 and is 2"),
    ],
)
def test_a_checkpoint_of_other_data_or_settings_is_refused(change, words):
    scan = Scan()
    config = job_for([{"name": "DM"}], scan)
    stop_after(config, 4)
    kept = CHECKPOINT.read_bytes()
    if callable(change):
        change(scan)
        scan.write()
    settings, status = ([], 3) if callable(change) else (flags(change), 2)
    done = ptyforge("run", "job.json", "-o", "out.ptyr", "--resume", *settings, status=status)
    assert words in done.stderr and CHECKPOINT.read_bytes() == kept


def test_a_damaged_checkpoint_is_refused_or_harmless():
    config = job_for(ENGINES["LSQML"])
    stop_after(config, 4)
    whole = CHECKPOINT.read_bytes()
    names = [
        b"engine_index",
        b"iteration",
        b"lengths",
        b"records",
        b"0/offsets",
        b"0/engine/streak",
    ]
    places = [whole.rindex(name + bytes(8)) + at for name in names for at in (0, 56, 63, 64, 71)]
    for content in [
        *(whole[:size] for size in (0, 9, len(whole) // 2, len(whole) - 1)),
        *(whole[:at] + b"\x7f" + whole[at + 1 :] for at in [*places, len(whole) - 16]),
    ]:
        CHECKPOINT.write_bytes(content)
        done = ptyforge("run", "job.json", "-o", "out.ptyr", "--resume", *QUIET, status=None)
        assert done.returncode in ((3,) if len(content) < len(whole) else (0, 3, 5)), done.stderr
        assert done.returncode != 3 or "cannot resume from" in done.stderr


def test_without_a_checkpoint_or_without_the_flag_a_run_starts_anew():
    config = job_for([{"name": "DM"}])
    expected = resume(config)
    assert "starting at iteration 0" in expected.log
    stop_after(config, 4)
    assert "--resume would go on" in reconstruct(config).log and resumed_from() == 0
    words = ["run", "job.json", "--resume", "--set=io.rfile=null"]
    assert "needs an output" in ptyforge(*words, status=2).stderr


def states(*words, **options):
    done = ptyforge("batch", "a.json", "b.json", "--resume", "--json", *QUIET, *words, **options)
    return [job["skipped"] for job in json.loads(done.stdout)["jobs"]]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_batch_skips_what_is_finished_and_still_true(ranks):
    scan = Scan()
    for name in "ab":
        write_config({**scan.config(), "io": {"rfile": f"{name}.ptyr"}}, f"{name}.json")
    assert states(ranks=ranks) == [False, False]
    assert states(ranks=ranks) == [True, True]
    with h5py.File("b.ptyr", "a") as file:
        file["ptyforge/finished"][()] = False  # as after its first engine
    assert states(ranks=ranks) == [True, False]
    assert states("--set=seed=1", ranks=ranks) == [False, False]
    os.utime("a.ptyr", (0, 0))  # older than the data
    assert states("--set=seed=1", ranks=ranks) == [False, True]


def test_a_signal_stops_a_batch_and_its_running_job():
    for name in "ab":
        write_config({**endless(), "io": {"rfile": f"{name}.ptyr"}}, f"{name}.json")
    for words in [], ["--resume"]:
        process = start(["a.json", "b.json"], *words, command="batch")
        process.send_signal(signal.SIGUSR1)
        log = process.stderr.read()  # communicate() would lose what start() has buffered
        assert process.wait(60) == 128 + signal.SIGUSR1
        assert ("resuming at iteration" in log) == bool(words)
        assert [path.name for path in Path().glob("*.checkpoint.ptyr")] == ["a.checkpoint.ptyr"]


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
@pytest.mark.parametrize(("shell", "status"), [("sh", 138), ("bash", 138), ("sh", 4), ("bash", 4)])
def test_the_slurm_template_passes_the_warning_on_and_the_status_back(shell, status, number):
    Path("srun").write_text('#!/bin/sh\nwhile [ "$1" != ptyforge ]; do shift; done\nexec "$@"\n')
    Path("srun").chmod(0o755)
    failing = {**preloading(), "FAIL_RENAMES": CHECKPOINT.name} if status == 4 else {}
    path = f"{Path.cwd()}:{PROGRAM.parent}:{os.environ['PATH']}"
    script = ROOT / "templates/slurm.sh"
    assert "#SBATCH --signal=B:USR1@" in script.read_text()
    process = subprocess.Popen(
        [shell, script, write_config(endless()), "-o", "out.ptyr", "--device", "cpu"],
        env={**os.environ, "PATH": path, "SLURM_CPUS_PER_TASK": "1", **failing},
        stderr=subprocess.PIPE,
        text=True,
    )
    while " it/s " not in (line := process.stderr.readline()):
        assert line
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == status and CHECKPOINT.exists() == (status != 4)


def assert_same_until_frames_move(found, expected, first):
    """The program that made the stored files took other steps for `Gradient`, which acts after
    iterations 4 to 7. So the runs agree up to the first such step, and then fit equally well."""
    same = max(first, 4) + 1
    np.testing.assert_allclose(found.errors[:same], expected.errors[:same], rtol=1e-3)
    assert found.errors.shape == expected.errors.shape
    assert found.errors[-1, 1] < 1.01 * expected.errors[-1, 1]


@pytest.mark.parametrize("name", ["DM", "LSQML", "ML"])
def test_files_of_format_version_1_open(name):
    """These files are never made anew: every later version must go on from them."""
    shutil.copytree(ROOT / "tests/data/format1", ".", dirs_exist_ok=True)
    shutil.copy(f"{name}.checkpoint.ptyr", CHECKPOINT)
    found, expected = resume("job.json"), read_result("result.ptyr")
    assert resumed_from() == {"DM": 2, "LSQML": 7, "ML": 10}[name]
    if name == "ML":
        assert_close(found, expected, 1e-3)
        np.testing.assert_allclose(found.positions, expected.positions, atol=1e-3 * found.pixel[0])
    else:
        assert_same_until_frames_move(found, expected, resumed_from())

    ptyforge("plot", "result.ptyr")
    ptyforge("export", "result.ptyr", "-o", "result.cxi")
    with h5py.File("result.ptyr") as file:
        assert file["ptyforge/format_version"][()] == 1
        stored = json.loads(file["ptyforge/config"][()])
    assert_same_until_frames_move(reconstruct(stored), expected, 0)
    earlier = {f"scans.scan.{key}": "result.ptyr" for key in ("illumination", "sample")}
    again = reconstruct("job.json", earlier, {"engines": {"e": {"name": "ML"}}})
    assert again.errors[0, 1] < expected.errors[0, 1]
