"""The wheel that scripts/wheel makes, which PTYFORGE_WHEEL names. These tests need PyPI."""

import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from program import MPIRUN, assert_close, read_result, write_config
from scan import Scan
from tools import ROOT, SONAME, only, run

WHEEL = Path(os.environ.get("PTYFORGE_WHEEL", "")).resolve()
# What a manylinux wheel may take from the system.
OF_THE_SYSTEM = r"ld-linux|lib(c|m|dl|rt|pthread|resolv|util|z|expat|gcc_s|stdc\+\+)\.so"

pytestmark = pytest.mark.skipif(WHEEL.suffix != ".whl", reason="PTYFORGE_WHEEL is not set")


def environment(folder, *packages):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-compile", *packages)
    return folder


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """It has MPICH from PyPI, while the system has Open MPI."""
    return environment(tmp_path_factory.mktemp("venv"), WHEEL, "mpich")


def ranks_of(*command, config, output="out.ptyr"):
    return json.loads(run(*command, "run", config, "-o", output, "--json").stdout)["ranks"]


def test_it_is_small_and_holds_neither_fftw_nor_mpi():
    assert "manylinux_2_28" in WHEEL.name and WHEEL.stat().st_size < 30e6
    with zipfile.ZipFile(WHEEL) as wheel:
        names = " ".join(wheel.namelist())
    assert not re.search("fftw|libmpi|cufft", names)
    assert "libtiff" in names and "libmatio" in names  # which a build may go without
    assert "licenses/hdf5/" in names and "-openmpi.so" in names and "-mpich.so" in names


def test_its_libraries_are_its_own(venv):
    listing = run("ldd", only(venv.glob(f"lib/*/*/ptyforge/native/{SONAME}"))).stdout
    others = [line for line in listing.splitlines() if "=>" in line and str(venv) not in line]
    assert "libhdf5" in listing and all(re.search(OF_THE_SYSTEM, line) for line in others), listing


def test_it_gives_ptypys_results_with_its_own_fft(venv):
    program = only(venv.glob("lib/*/*/ptyforge/native/ptyforge"))
    tests = ["-B", "-m", "pytest", "-m", "not (gpu or shared)", ROOT / "tests/cli/test_parity.py"]
    assert " passed" in run(sys.executable, *tests, PTYFORGE=str(program)).stdout


def test_the_binding_runs(venv, config):
    script = f"import ptyforge; print(len(ptyforge.reconstruct({config!r}).errors))"
    assert run(venv / "bin/python", "-c", script).stdout == "3\n"


def test_it_runs_alone_and_under_both_mpis(venv, config):
    command = venv / "bin/ptyforge"
    assert ranks_of(command, config=config, output="alone.ptyr") == 1
    for launcher in (MPIRUN, venv / "bin/mpiexec"):
        assert ranks_of(launcher, "-n", 2, command, config=config) == 2
        assert_close(read_result("out.ptyr"), read_result("alone.ptyr"), 1e-4)


def test_it_runs_on_a_gpu_with_nvidias_wheel(tmp_path):
    if not shutil.which("nvidia-smi"):
        pytest.skip("no GPU")
    command = environment(tmp_path / "venv", f"{WHEEL}[cuda13]") / "bin/ptyforge"
    words = [command, "run", write_config(Scan(side=64).config())]
    run(*words, "-o", "cpu.ptyr")
    for kernels in ("auto", "cufft"):
        settings = ["--set", "device.type=cuda", "--set", f"device.kernels={kernels}"]
        log = run(*words, *settings, "-o", "gpu.ptyr", LD_DEBUG="files").stderr
        assert_close(read_result("gpu.ptyr"), read_result("cpu.ptyr"), 1e-3)
    assert str(tmp_path) in only(re.findall(r"calling init: (\S*libcufft\S*)", log))
