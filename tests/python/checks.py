import json
import subprocess
import sys
from pathlib import Path

import numpy as np

MEMBERS = ["object", "probe", "positions", "pixel_size", "errors"]
ENDLESS = {"engines.e0.numiter": 1_000_000}


def assert_same(found, expected):
    for name in MEMBERS:
        a, b = getattr(found, name), getattr(expected, name)
        assert np.isfinite(b).all() and a.dtype == b.dtype
        np.testing.assert_array_equal(a, b, name)


def python(script, config):
    """Runs a script in a fresh process, beside job.json, and returns what it printed."""
    Path("job.json").write_text(json.dumps(config))
    Path("script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
