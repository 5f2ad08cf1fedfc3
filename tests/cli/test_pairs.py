"""Rules that hold whatever options are set, tried on random pairs of them.

Each option of each engine is in one pair. The pairs follow from PTYFORGE_PAIRS_SEED, which is 0
unless it is set, and a test's name shows its pair.
"""

import os
import random

import numpy as np
import pytest
from program import assert_same_bits, distance, read_result, reconstruct, streamed
from scan import Scan
from test_resume import resume, stop_after

SEED = os.environ.get("PTYFORGE_PAIRS_SEED", "0")
ITERATIONS = 4
# A larger object, or other groups of frames, change the order of sums and so their rounding.
ROUNDING = 1e-4


def refinement(method, pixel, start):
    trials = {} if method == "Gradient" else {"amplitude": 1.6 * pixel, "amplitude_decay": False}
    keys = {"method": method, "start": start, "max_shift": 3 * pixel, **trials}
    return {"position_refinement": keys}


# An option is some keys of the engine, or the name of a variant that make_job() knows.
OF_ALL = [
    *("off the grid", "subpixel", "near field", "object modes", "flat start"),
    *("Annealing", "Gradient"),
    {"probe_support": 0.3},
    {"probe_fourier_support": 0.5},
    {"numiter_contiguous": 2},
]
OF_PROJECTIONS = [
    {"obj_smooth_std": 1.5, "object_inertia": 3},
    {"clip_object": [0.9, 1.05]},
    {"probe_center_tol": 0.01},
    {"fourier_power_bound": 9},
]
OPTIONS = {
    "DM": [*OF_PROJECTIONS, {"alpha": 0.5}, {"update_object_first": False}],
    "RAAR": OF_PROJECTIONS,
    "ML": [
        {"ML_type": "anscombe"},
        {"floating_intensities": True},
        {"background": True},
        {"reg_del2": True, "reg_del2_amplitude": 1},
        {"smooth_gradient": 1.5},
        {"scale_precond": True},
        {"wavefield_precond": True, "wavefield_damping": 0.01},
        {"coarse_phase": True},
        {"hold_probe_power": True},
        {"poly_line_coeffs": "all"},
        {"probe_update_start": 0},
    ],
    "LSQML": [{"batches": 4}, {"batches": 3}, {"ML_type": "euclid"}, {"probe_update_start": 0}],
    "EPIE": [{"object_norm_is_global": True}, {"probe_center_tol": 0.01}],
    "SDR": [{"tau": 0.4}, {"probe_center_tol": 0.01}],
}


def draw_pairs():
    rng = random.Random(SEED)
    for engine, own in OPTIONS.items():
        options = rng.sample([*OF_ALL, *own], len(OF_ALL) + len(own))
        for i in range(0, len(options), 2):
            yield engine, (options[i - 1], options[i])


each_pair = pytest.mark.parametrize(("engine", "pair"), list(draw_pairs()), ids=str)


def make_job(engine, pair, device):
    """A scan, and a config of one engine with both options."""
    scan = Scan(
        side=24 if device["device.type"] == "cpu" else 64,  # the least that a GPU fuses
        frames=28,
        near="near field" in pair,
        object_modes=1 + ("object modes" in pair),
        flux_spread=0.1,
    )
    keys = {"name": engine, "numiter": ITERATIONS, **({"sigma": 0.5} if engine == "SDR" else {})}
    for option in pair:
        if option in ("Annealing", "Gradient"):
            keys |= refinement(option, scan.pixel, start=1)
        elif isinstance(option, dict):
            keys |= option
    config = scan.config(keys)
    block = config["scans"]["scan"]
    if "off the grid" in pair or "subpixel" in pair:
        block["data"]["positions"] |= {"slow_multiplier": 0.993, "fast_multiplier": 0.991}
    if "subpixel" in pair:
        block["subpixel"] = True
    if "flat start" in pair:
        block["sample"] = {}
    return scan, config


def idle_features(keys, pixel):
    """Keys that never act in so short a run, and that would replace none of the engine's."""
    features = [
        *(refinement(method, pixel, start=1000) for method in ("Annealing", "Gradient")),
        {"stop_tolerance": 0.5, "record_local_error": True},
    ]
    if keys["name"] in ("DM", "RAAR"):
        features += [{"probe_center_tol": 1e6}, {"clip_object": [0, 1e6]}]
    if keys["name"] == "ML":
        features += [{"reg_del2": True, "reg_del2_amplitude": 0}]
    return [feature for feature in features if not feature.keys() & keys.keys()]


def later_engines(pixel):
    """Between them, they ask the job for all that an engine can."""
    return [
        {"name": "LSQML", "batches": 6},
        {"name": "ML", "background": True, "coarse_phase": True, "ML_type": "poisson"},
        {"name": "DM", "obj_smooth_std": 2, "probe_center_tol": 0.01},
        {"name": "EPIE", **refinement("GridSearch", pixel, start=0)},
        {"name": "ML", "smooth_gradient": 2, **refinement("Gradient", pixel, start=0)},
    ]


def some_of(choices, pair, device):
    """All of them on the CPU, and one on a GPU, where each run takes a second to start."""
    if device["device.type"] == "cpu":
        return choices
    return random.Random(f"{SEED} {pair}").sample(choices, 1)


def object_on_grid_of(result, other):
    """The object, less any margin that the other result's does not have."""
    y, x = np.round((other.origin - result.origin) / result.pixel).astype(int)
    assert min(y, x) >= 0
    return result.object[:, y : y + other.object.shape[1], x : x + other.object.shape[2]]


def change_from(expected, found, errors):
    return max(
        distance(object_on_grid_of(found, expected), expected.object),
        distance(found.probe, expected.probe),
        *map(distance, errors, expected.errors),
        abs(found.positions - expected.positions).max() / expected.pixel[0],
    )


def assert_unchanged(changes):
    assert changes
    assert {cause: by for cause, by in changes.items() if not by <= ROUNDING} == {}


@each_pair
def test_a_feature_that_never_acts_changes_nothing(engine, pair, either_device):
    scan, config = make_job(engine, pair, either_device)
    keys, expected, changes = config["engines"]["e0"], reconstruct(config, either_device), {}
    for feature in some_of(idle_features(keys, scan.pixel), pair, either_device):
        found = reconstruct({**config, "engines": {"e0": keys | feature}}, either_device)
        assert found.errors.shape == expected.errors.shape
        changes[str(feature)] = change_from(expected, found, found.errors)
    assert_unchanged(changes)


@each_pair
def test_a_later_engine_changes_nothing_before_it_starts(engine, pair, either_device):
    scan, config = make_job(engine, pair, either_device)
    dump = {"io.autosave": {"interval": ITERATIONS, "rfile": "dump%(iterations)d.ptyr"}}
    expected, changes = reconstruct(config, either_device), {}
    for later in some_of(later_engines(scan.pixel), pair, either_device):
        config["engines"]["e1"] = {**later, "numiter": 1}
        errors = reconstruct(config, either_device, dump).errors
        assert len(errors) == len(expected.errors) + 1
        changes[str(later)] = change_from(expected, read_result(f"dump{ITERATIONS}.ptyr"), errors)
        os.remove(f"dump{ITERATIONS}.ptyr")
    assert_unchanged(changes)


@each_pair
def test_resident_streamed_and_resumed_runs_give_the_same_bits(engine, pair, either_device):
    _, config = make_job(engine, pair, either_device)
    expected = reconstruct(config, either_device, env={"OMP_NUM_THREADS": "2"})
    assert expected.summary["bytes"]["uploaded"] == 0
    in_blocks = streamed(config, either_device)
    stop_after(config, 2, either_device)
    resumed = resume(config, either_device)
    assert "resuming at iteration 2" in resumed.log
    for found in in_blocks, resumed:
        assert_same_bits(found, expected)
        np.testing.assert_array_equal(found.errors, expected.errors)
        np.testing.assert_array_equal(found.positions, expected.positions)
