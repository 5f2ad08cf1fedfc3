"""No side file, log or second job costs a run, and a result that cannot be written is rescued."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import (
    PROGRAM,
    assert_same_bits,
    flags,
    ptyforge,
    read_result,
    reconstruct,
    write_config,
)
from scan import Scan
from stopping import CHECKPOINT, QUIET, preloading, resume, stop_after
from test_outputs import (
    behind_a_pattern,
    behind_a_virtual_dataset,
    behind_two_links,
    in_external_storage,
)
from test_resume import endless, resumed_from, start

EVERYTHING = {
    "io": {
        "rfile": "%(engine)s.ptyr",
        "benchmark": "all",
        "autosave": {"interval": 1, "rfile": "dump.ptyr"},
    }
}


@pytest.fixture
def config():
    return Scan(side=16, frames=12).config()


def failing(**variables):
    return {**preloading(), "TMPDIR": os.getcwd(), **variables}


def litter():
    return [name for name in os.listdir() if name.endswith((".part", "-lock"))]


@pytest.mark.parametrize(
    ("way", "name", "ranks"),
    [
        ("FAIL_RENAMES", "dump.ptyr", None),
        ("FAIL_RENAMES", "DM.ptyr", None),
        ("FAIL_RENAMES", "ML.png", None),
        ("FAIL_RENAMES", "benchmark.json", None),
        ("FAIL_RENAMES", "ML.checkpoint.ptyr", None),
        ("FAIL_PWRITES", "ML.checkpoint.ptyr", None),
        ("FAIL_RENAMES", "dump.ptyr", 2),
        ("FAIL_PWRITES", "ML.checkpoint.ptyr", 3),
    ],
)
def test_a_side_file_that_fails_draws_one_warning(way, name, ranks, config):
    expected = reconstruct(config, ranks=ranks)
    done = ptyforge("run", "job.json", *flags(EVERYTHING), env=failing(**{way: name}), ranks=ranks)
    assert done.stderr.count("going on without") == 1
    assert re.search(rf"warning: cannot write \S*{name}", done.stderr)
    assert_same_bits(read_result("ML.ptyr"), expected)
    others = {"dump.ptyr", "DM.ptyr", "ML.png", "benchmark.json"} - {name}
    assert others <= set(os.listdir()) and not Path(name).exists() and not litter()


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.sanitized
def test_resuming_writes_the_result_that_could_not_be_written(ranks, config):
    config["engines"]["e1"] |= {"record_local_error": True, "position_refinement": {"start": 0}}
    expected = reconstruct(config, ranks=ranks)
    os.remove("out.ptyr")
    env = failing(FAIL_RENAMES="out.ptyr")
    log = ptyforge("run", "job.json", "-o", "out.ptyr", status=4, env=env, ranks=ranks).stderr
    assert (
        f"error: cannot write out.ptyr: Disk quota exceeded; the work is kept in {CHECKPOINT}"
        in log
    )
    found = resume(config, ranks=ranks)
    assert resumed_from() == 6 and " it/s " not in found.log and not CHECKPOINT.exists()
    assert_same_bits(found, expected)
    np.testing.assert_array_equal(found.errors, expected.errors)
    np.testing.assert_array_equal(found.positions, expected.positions)


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.sanitized
def test_a_result_whose_folder_fails_goes_to_another(ranks, config):
    expected = reconstruct(config, ranks=ranks)
    env = failing(FAIL_RENAMES="full/")
    log = ptyforge("run", "job.json", "-o", "full/a.ptyr", status=4, env=env, ranks=ranks).stderr
    rescued = Path(re.search(r"the result is kept in (\S+)", log)[1])
    assert rescued.parent == Path.cwd() and not os.listdir("full")
    np.testing.assert_array_equal(read_result(rescued).errors, expected.errors)
    assert_same_bits(read_result(rescued), expected)


@pytest.mark.sanitized
def test_a_diverged_result_is_rescued_too(config):
    config["engines"]["e1"] = {"name": "RAAR", "beta": 1e30}
    expected = reconstruct(config, status=5)
    env = failing(FAIL_RENAMES="full/")
    log = ptyforge("run", "job.json", "-o", "full/a.ptyr", status=5, env=env).stderr
    assert_same_bits(read_result(re.search(r"the result is kept in (\S+)", log)[1]), expected)


@pytest.mark.sanitized
def test_a_signal_whose_checkpoint_fails_leaves_it_elsewhere(config):
    expected = reconstruct(config)
    log = stop_after(config, 2, env=failing(FAIL_RENAMES=CHECKPOINT.name), status=4).stderr
    os.rename(re.search(r"the checkpoint is kept in (\S+):", log)[1], CHECKPOINT)
    assert_same_bits(resume(config), expected)
    assert resumed_from() == 2


@pytest.mark.sanitized
def test_a_signal_whose_checkpoint_fits_nowhere_leaves_the_estimate(config):
    log = stop_after(config, 2, env=failing(FAIL_PWRITES="checkpoint"), status=4).stderr
    found = read_result(re.search(r"positions are kept in (\S+)", log)[1])
    assert not litter()
    stop_after(config, 2)
    assert_same_bits(found, read_result(CHECKPOINT))


def test_a_slow_checkpoint_draws_one_warning(config):
    assert "minutes to write" not in reconstruct(config, EVERYTHING).log
    log = reconstruct(config, EVERYTHING, env=failing(SYNC_SECONDS="200")).log
    assert len(re.findall(r"warning: a checkpoint of .* may take \d+ minutes to write", log)) == 1


@pytest.mark.parametrize("command", ["run", "frc"])
@pytest.mark.parametrize("log", ["unread", "closed", "full"])
def test_a_lost_log_costs_nothing(log, command):
    data = {"name": "MoonFlowerScan", "shape": 16, "num_frames": 40, "photons": 1e5}
    engines = {"e": {"name": "DM", "numiter": 2}}
    write_config({"scans": {"s": {"data": data}}, "engines": engines, "device": {"type": "cpu"}})
    ending = ".ptyr" if command == "run" else ".png"
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full" if log == "full" else writer, "w") as sink:
        done = subprocess.run(
            [PROGRAM, command, "job.json", "-o", f"lost{ending}"],
            stdout=subprocess.DEVNULL,
            stderr=sink,
            preexec_fn=(lambda: os.close(2)) if log == "closed" else None,
        )
    assert done.returncode == 0
    assert ptyforge(command, "job.json", "-o", f"kept{ending}").stderr
    if command == "run":
        assert_same_bits(read_result("lost.ptyr"), read_result("kept.ptyr"))
    else:
        assert Path("lost.png").read_bytes() == Path("kept.png").read_bytes()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_second_job_with_the_same_output_is_refused_while_the_first_lives(ending):
    first = start(endless())
    short = {"engines.e0.numiter": 1, "engines.e0.numiter_contiguous": 1}
    try:
        while " it/s " not in (line := first.stderr.readline()):
            assert line
        os.symlink("out.ptyr", "link.ptyr")
        for output in ("out.ptyr", "./out", "link.ptyr"):
            log = ptyforge("run", "job.json", "-o", output, status=4).stderr
            assert "another job is running" in log and "memory plan" not in log
        ptyforge("run", "job.json", "-o", "other.ptyr", *QUIET, *flags(short))
        assert first.poll() is None
    finally:
        first.send_signal(ending)
        first.communicate(timeout=60)
    reconstruct("job.json", short)
    assert not litter()


@pytest.mark.parametrize("error", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
@pytest.mark.parametrize("hide", [behind_two_links, behind_a_virtual_dataset])
def test_a_file_system_without_locks_serves_as_any_other(hide, error):
    config, _ = hide(Scan())
    expected, env = reconstruct(config), failing(NO_LOCKS=str(error))
    stop_after(config, 2, env=env)
    assert_same_bits(resume(config, env=env), expected)
    ptyforge("prepare", "job.json", "-o", "s.ptyd", env=env)
    assert resumed_from() == 2 and not litter()


def test_without_locks_two_jobs_with_one_output_both_finish(config):
    config["engines"]["e0"]["numiter"] = 20
    expected = reconstruct(config)
    words = [PROGRAM, "run", "job.json", "-o", "both.ptyr", *flags(EVERYTHING)]
    env = os.environ | failing(NO_LOCKS=str(errno.ENOLCK))
    jobs = [subprocess.Popen(words, env=env, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    for job in jobs:
        assert "cannot write" not in job.communicate(timeout=120)[1] and job.returncode == 0
    assert_same_bits(read_result("both.ptyr"), expected)


@pytest.mark.parametrize("ranks", [None, 2])
def test_resuming_keeps_a_finished_result(ranks, config):
    first = resume(config, ranks=ranks)
    before = Path("out.ptyr").read_bytes()
    again = resume(config, ranks=ranks)
    assert "is finished already" in again.log and "memory plan" not in again.log
    assert Path("out.ptyr").read_bytes() == before and not litter()
    assert again.summary.keys() == first.summary.keys()
    assert again.summary["skipped"] and not first.summary["skipped"]
    for name in ("result", "device", "kernels", "ranks", "iterations", "errors", "engines"):
        assert again.summary[name] == first.summary[name]
    assert not resume(config, {"engines.e1.numiter": 4}, ranks=ranks).summary["skipped"]


def batch_skips():
    done = ptyforge("batch", "job.json", "--resume", "--json", *QUIET, "--set=io.rfile=b.ptyr")
    return json.loads(done.stdout)["jobs"][0]["skipped"]


@pytest.mark.parametrize(
    "hide", [behind_two_links, behind_a_virtual_dataset, behind_a_pattern, in_external_storage]
)
def test_a_result_is_made_again_when_hidden_data_change(hide):
    config, hidden = hide(Scan())
    write_config(config)
    assert [batch_skips(), batch_skips()] == [False, True]
    for seconds in (None, (1000, 1000)):  # rewritten, and then replaced by an older file
        os.utime(hidden, seconds)
        assert [batch_skips(), batch_skips()] == [False, True]


def test_a_result_without_a_stamp_goes_by_the_times_of_hidden_data():
    config, hidden = behind_two_links(Scan())
    write_config(config)
    assert not batch_skips()
    with h5py.File("b.ptyr", "r+") as file:
        del file["ptyforge/input_stamp"]
    assert batch_skips()
    later = os.stat("b.ptyr").st_mtime + 1
    os.utime(hidden, (later, later))
    assert not batch_skips()


def test_a_copied_project_stays_finished(monkeypatch, config):
    Path("here").mkdir()
    for name in ("scan.h5", "scan_start.ptyr"):
        shutil.move(name, "here")
    Path("here/job.json").write_text(json.dumps(config).replace(f"{Path.cwd()}/", ""))
    monkeypatch.chdir("here")
    assert not batch_skips()
    monkeypatch.chdir(shutil.copytree(".", "../there"))
    assert batch_skips()


def test_the_default_recipes_own_choices_do_not_count_as_other_settings():
    scan = Scan(side=16, frames=12)
    scan.write(frames=scan.counts / scan.counts.sum((1, 2)).mean())
    config = scan.config()
    del config["engines"], config["scans"]["scan"]["illumination"]
    expected = reconstruct(config)
    with h5py.File("out.ptyr") as file:
        assert json.loads(file["ptyforge/config"][()])["scans"]["scan"]["data"]["counts_per_photon"]
    assert resume(config).summary["skipped"]
    stop_after(config, 2)
    assert_same_bits(resume(config), expected)
    assert resumed_from() == 2
