"""Ranks under conda-forge's CUDA-aware Open MPI 5, whose prefix PTYFORGE_OPENMPI names."""

import json
import os
from pathlib import Path

import pytest
from cli.conftest import gpu, gpus  # noqa: F401
from program import PROGRAM, assert_close, assert_same_bits, read_result, reconstruct, write_config
from scan import Scan
from tools import run

PREFIX = Path(os.environ.get("PTYFORGE_OPENMPI", "")).resolve()
ENGINES = [{"name": name, "numiter": 2} for name in ("DM", "LSQML", "ML")]
# Without its modules for CUDA, UCX would crash on a GPU's memory.
PLAIN_UCX = {
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "UCX_TLS": "self,sysv",
}

pytestmark = pytest.mark.skipif(
    "PTYFORGE_OPENMPI" not in os.environ, reason="PTYFORGE_OPENMPI is not set"
)


def tall_config(device):
    """Each of three ranks has an interior, which is computed while its halo travels."""
    config = Scan(side=64, frames=120, step=0.8, probe_modes=1).config(*ENGINES)
    return write_config({**config, "device": {"type": device}, "io": {"picture": False}})


def on_three_ranks(config, **environment):
    launcher = [
        PREFIX / "bin/mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
    ]
    done = run(
        *launcher,
        *("-n", 3, PROGRAM, "run", config, "-o", "r.ptyr", "--json"),
        PTYFORGE_MPI=str(PREFIX / "lib/libmpi.so.40"),
        OMPI_MCA_opal_cuda_support="1",
        OMP_NUM_THREADS="1",
        **environment,
    )
    assert json.loads(done.stdout)["ranks"] == 3
    return read_result("r.ptyr"), done.stderr


def test_the_plugin_serves_this_newer_version():
    config = tall_config("cpu")
    assert_close(on_three_ranks(config, OMPI_MCA_pml="ob1")[0], reconstruct(config), 1e-4)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("links", ["self,sm", "self,tcp"])
def test_its_own_transport_takes_the_gpus_memory(links):
    config = tall_config("cuda")
    own = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": links, "OMPI_MCA_btl_tcp_if_include": "lo"}
    direct, log = on_three_ranks(config, **own)
    assert log.count("halos go straight to MPI") == 3
    staged, log = on_three_ranks(config, **own, PTYFORGE_CUDA_AWARE_MPI="0")
    assert log.count("halos are staged through the host") == 3
    assert_same_bits(direct, staged)


@pytest.mark.usefixtures("gpu")
def test_another_transport_gets_the_hosts_memory():
    config = tall_config("cuda")
    staged, log = on_three_ranks(config, **PLAIN_UCX)
    assert log.count("halos are staged through the host") == 3
    assert_close(staged, reconstruct(config), 1e-4)
