"""The image of scripts/apptainer.def, which PTYFORGE_IMAGE names."""

import json
import os
from pathlib import Path

import pytest
from program import MPIRUN, assert_close, read_result
from tools import run

IMAGE = Path(os.environ.get("PTYFORGE_IMAGE", "")).resolve()
# Root in a container may lack some capability, and Apptainer would ask for all of them.
UNPRIVILEGED = "--no-privs"

pytestmark = pytest.mark.skipif(IMAGE.suffix != ".sif", reason="PTYFORGE_IMAGE is not set")


def test_it_runs_alone_and_under_the_hosts_mpirun(config):
    command = ["apptainer", "run", UNPRIVILEGED, IMAGE, "run", config, "--json", "-o"]
    assert json.loads(run(*command, "alone.ptyr").stdout)["kernels"] == "DUCC"
    assert Path("alone.png").stat().st_size > 0
    assert json.loads(run(MPIRUN, "-n", 2, *command, "ranks.ptyr").stdout)["ranks"] == 2
    assert_close(read_result("ranks.ptyr"), read_result("alone.ptyr"), 1e-4)


def test_the_binding_runs(config):
    script = f"import ptyforge; print(len(ptyforge.reconstruct({config!r}).errors))"
    assert run("apptainer", "exec", UNPRIVILEGED, IMAGE, "python3", "-c", script).stdout == "3\n"
