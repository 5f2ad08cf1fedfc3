"""Callbacks, signals, threads and workers."""

import logging
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ptyforge
import pytest
from checks import ENDLESS, assert_same, python
from scan import Scan


def test_progress_comes_after_every_iteration_on_the_callers_thread(config):
    seen, threads = [], set()

    def note(progress):
        seen.append(progress)
        threads.add(threading.current_thread())
        return True  # as tqdm's update() may

    result = ptyforge.reconstruct(config, progress=note)
    steps = [(engine, i, 3) for engine in ("DM", "ML") for i in (1, 2, 3)]
    assert [(at.engine, at.iteration, at.engine_length) for at in seen] == steps
    assert [(at.iterations, at.length) for at in seen] == [(i + 1, 6) for i in range(6)]
    assert [list(at.errors) for at in seen] == result.errors.tolist()
    assert 0 < seen[0].seconds < seen[-1].seconds < 60
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("kind", [LookupError, KeyboardInterrupt, SystemExit, StopIteration])
def test_an_exception_in_the_callback_stops_the_run_and_comes_through(kind, config):
    error, seen, threads = kind("enough"), [], threading.active_count()

    def stop(progress):
        seen.append(progress.iterations)
        if progress.iterations == 2:
            raise error

    with pytest.raises(kind) as caught:
        ptyforge.reconstruct(config, progress=stop, output="out.ptyr")
    assert caught.value is error and seen == [1, 2]
    assert threading.active_count() == threads and not Path("out.ptyr").exists()


def test_an_exception_in_a_log_handler_does_too(config, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "ptyforge")
    monkeypatch.setattr(logging.getLogger("ptyforge"), "filters", [lambda record: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        ptyforge.reconstruct(config, overrides=ENDLESS)


@pytest.mark.parametrize("progress", ["None", "lambda progress: None"])
@pytest.mark.parametrize(
    "press", ["os.kill(os.getpid(), signal.SIGINT)", "_thread.interrupt_main()"]
)
def test_ctrl_c_stops_a_run_at_any_moment(press, progress, config):
    script = f"""
import _thread, os, signal, threading, ptyforge
signal.signal(signal.SIGINT, signal.default_int_handler)
for milliseconds in [0, 1, 2, 3, 5, 8, 13, 21, 34, 200]:
    timer = threading.Timer(milliseconds / 1000, lambda: {press})
    try:
        timer.start()
        ptyforge.reconstruct("job.json", overrides={ENDLESS}, progress={progress})
    except KeyboardInterrupt:
        print("stopped")
    timer.join()
print(len(ptyforge.reconstruct("job.json").errors))
"""
    assert python(script, config).split() == ["stopped"] * 10 + ["6"]


def test_other_threads_run_meanwhile():
    config = Scan(side=64, frames=100).config({"name": "DM", "numiter": 50})
    ticks = [time.monotonic()]
    with ThreadPoolExecutor() as pool:
        job = pool.submit(ptyforge.reconstruct, config)
        while not job.done():
            time.sleep(0.001)
            ticks.append(time.monotonic())
    assert len(job.result().errors) == 50
    assert max(b - a for a, b in zip(ticks, ticks[1:], strict=False)) < (ticks[-1] - ticks[0]) / 2


@pytest.fixture
def configs():
    return [Scan(side=16 + 2 * i, frames=10, name=f"scan{i}").config() for i in range(4)]


def test_threads_run_several_scans_at_once(configs):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(ptyforge.reconstruct, configs))
    for config, result in zip(configs, results, strict=True):
        assert_same(result, ptyforge.reconstruct(config))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_runs_several_scans_after_a_run_in_its_parent(method, configs):
    expected = [ptyforge.reconstruct(config) for config in configs]
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map_async(ptyforge.reconstruct, configs).get(120)
        with pytest.raises(ptyforge.ConfigError, match="missing.json"):
            pool.apply_async(ptyforge.reconstruct, ["missing.json"]).get(120)
    for result, alone in zip(results, expected, strict=True):
        assert_same(result, alone)


def test_runs_leave_no_file_open(config):
    def use():
        ptyforge.reconstruct(config, output="out.ptyr")
        ptyforge.load("out.ptyr")
        with pytest.raises(ZeroDivisionError):
            ptyforge.reconstruct(config, progress=lambda progress: 1 / 0)
        return len(list(Path("/proc/self/fd").iterdir()))

    assert use() == use()


def test_the_process_ends_in_silence(config):
    """HDF5 complains at exit if a thread has ended with errors on its stack."""
    config["scans"]["scan"]["data"] = {"name": "Auto", "file": "script.py"}
    script = """
import os, time, ptyforge
os.dup2(1, 2)
try:
    ptyforge.reconstruct("job.json")
except ptyforge.DataError:
    print("refused")
time.sleep(0.1)
"""
    assert python(script, config) == "refused\n"
