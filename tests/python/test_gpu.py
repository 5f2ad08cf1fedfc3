"""Sharing a process with other users of CUDA. Each case has a fresh one, as order matters."""

from importlib.util import find_spec

import pytest
from checks import python
from scan import Scan

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu")]

START = """
import json, multiprocessing, pathlib
import numpy as np

def run(numiter=3, device="cuda", **options):
    import ptyforge
    config = json.loads(pathlib.Path("job.json").read_text())
    overrides = {"engines.e0.numiter": numiter}
    return ptyforge.reconstruct(config, overrides=overrides, device=device, **options).object

def agrees_with_cpu(found, numiter=3):
    expected = run(numiter, "cpu")
    return np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)
"""
NEIGHBOURS = {
    "cupy": "import cupy as xp; ones = xp.ones(64)",
    "torch": "import torch as xp; ones = xp.ones(64, device='cuda')",
}


@pytest.fixture
def config():
    return Scan(side=64).config()


@pytest.mark.parametrize(
    "before, after",
    [
        (["cupy"], []),
        ([], ["cupy"]),
        (["torch"], []),
        ([], ["torch"]),
        (["cupy", "torch"], []),
        ([], ["torch", "cupy"]),
        (["torch"], ["cupy"]),
        (["cupy"], ["torch"]),
    ],
)
def test_cupy_and_pytorch_work_before_during_and_after_a_run(before, after, config):
    for name in before + after:
        if not find_spec(name):
            pytest.skip(f"no {name}")

    def start(names):
        return "\n".join(f"{NEIGHBOURS[name]}; held.append((xp, ones)); use()" for name in names)

    script = f"""{START}
held = []
def use(progress=None):
    for xp, ones in held:
        assert abs(float(abs(xp.fft.fft(ones)).sum()) - 64) < 1e-3
{start(before)}
first = run(progress=use)
{start(after)}
second = run(progress=use)
use()
print(np.array_equal(first, second), agrees_with_cpu(first))
"""
    assert python(script, config) == "True True\n"


def test_a_pool_forked_after_import_and_a_run_on_the_cpu_has_the_gpu(config):
    script = f"""{START}
run(device="cpu")
with multiprocessing.get_context("fork").Pool(2) as pool:
    results = pool.map(run, [1, 2, 3, 4])
print([bool(agrees_with_cpu(found, i + 1)) for i, found in enumerate(results)])
"""
    assert python(script, config) == f"{[True] * 4}\n"


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_a_fork_after_a_run_on_the_gpu_says_why_not_and_spawn_works(device, config):
    script = f"""{START}
if __name__ == "__main__":
    import ptyforge
    first = run()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            pool.apply(run, [3, {device!r}])
        except ptyforge.ResourceError as error:
            print(error)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(np.array_equal(pool.apply(run), first), np.array_equal(run(), first))
"""
    refusal, verdicts = python(script, config).splitlines()
    assert "forked after CUDA" in refusal and '"spawn"' in refusal
    assert verdicts == "True True"
