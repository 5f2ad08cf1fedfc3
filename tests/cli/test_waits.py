"""How often the ranks wait for each other in an iteration."""

import pytest
from program import assert_close, reconstruct
from scan import Scan

PRECONDITIONED = {"reg_del2": True, "wavefield_precond": True, "wavefield_damping": 0.1}


@pytest.mark.parametrize(
    ("engine", "limit"),
    [
        ({"name": "ML"}, 7),
        ({"name": "ML", **PRECONDITIONED}, 8),
        ({"name": "LSQML"}, 26),
        ({"name": "LSQML", "floating_intensities": True}, 26),
    ],
    ids=["ML", "preconditioned ML", "LSQML", "floating LSQML"],
)
def test_an_iteration_has_few_collectives(engine, limit):
    scan = Scan(frames=60)
    short, long = (reconstruct(scan.config({**engine, "numiter": n}), ranks=3) for n in (2, 4))
    each = (long.summary["collectives"] - short.summary["collectives"]) / 2
    assert 0 < each <= limit
    alone = reconstruct("job.json")
    assert alone.summary["collectives"] == 0
    assert_close(long, alone, 1e-4)
