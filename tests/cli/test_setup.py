"""scripts/setup on a machine where it cannot install anything."""

import os
import subprocess
from pathlib import Path

from program import ROOT


def setup_without(library):
    """Its apt-get and sudo fail, and its pkg-config finds all but that library."""
    tools = {"apt-get": "false", "sudo": "false", "pkg-config": f'[ "$2" != {library} ]'}
    for name, command in tools.items():
        Path(name).write_text(f"#!/bin/sh\n{command}\n")
        Path(name).chmod(0o755)
    env = {**os.environ, "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    return subprocess.run([ROOT / "scripts/setup"], env=env, capture_output=True, text=True)


def test_a_build_goes_on_without_an_optional_library():
    done = setup_without("matio")
    assert (
        done.returncode == 0 and "without these, by their names in Debian: libmatio" in done.stderr
    )


def test_a_required_library_is_named():
    done = setup_without("fftw3f")
    assert done.returncode == 1 and "missing, by their names in Debian: libfftw3" in done.stderr
