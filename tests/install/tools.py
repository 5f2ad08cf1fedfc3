"""Runs commands as a user would, with no path that leads back to the sources or the build."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PTYFORGE_BUILD", ROOT / "build")).resolve()
CMAKE = os.environ.get("PTYFORGE_CMAKE", "cmake")
VERSION = re.search(r"project\(ptyforge VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
SONAME = f"libptyforge.so.{VERSION.split('.')[0]}"


def run(*words, status=0, **environment):
    done = subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": "", **environment},
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def library_of(program):
    return Path(re.search(rf"{SONAME} => (\S+)", run("ldd", program).stdout)[1]).resolve()


def only(paths):
    (path,) = paths
    return path
