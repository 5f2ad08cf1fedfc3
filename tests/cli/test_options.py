"""Every engine option, on every back end and on several ranks, does what the mathematics says."""

import json
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from program import (
    assert_close,
    assert_differs,
    distance,
    least_memory,
    ptyforge,
    reconstruct,
    streamed,
)
from reference import reference
from scan import Scan
from test_engines import SEQUENTIAL

# The option, and what else it needs in order to act.
EVERY_ENGINE = [
    ({"numiter": 4}, {}),
    ({"probe_support": 0.2}, {}),
    ({"probe_support": None}, {}),
    ({"probe_fourier_support": 0.5}, {}),
    ({"probe_update_start": 2}, {}),
]
PROJECTIONS = [
    ({"fourier_power_bound": 9}, {}),
    ({"fourier_relax_factor": 0.3}, {}),
    ({"update_object_first": False}, {}),
    ({"overlap_max_iterations": 1}, {}),
    ({"overlap_converge_factor": 0.002}, {}),
    ({"object_inertia": 3}, {}),
    ({"probe_inertia": 1}, {}),
    ({"obj_smooth_std": 2.5}, {"object_inertia": 3}),
    ({"clip_object": [0.9, 1.05]}, {}),
    ({"probe_center_tol": 0.01}, {}),
    ({"compute_log_likelihood": False}, {}),
]
LIKELIHOODS = [
    ({"ML_type": "poisson"}, {}),
    ({"ML_type": "euclid"}, {}),
    ({"ML_type": "anscombe"}, {"ML_type": "euclid"}),
    ({"wavefield_damping": 0.1}, {"wavefield_precond": True, "wavefield_delta_object": 100}),
    *(
        ({"floating_intensities": True}, {"ML_type": kind})
        for kind in ["gaussian", "poisson", "euclid"]
    ),
    *(
        ({"poly_line_coeffs": "all"}, {"ML_type": kind})
        for kind in ["gaussian", "poisson", "euclid"]
    ),
    *(
        ({"background": True}, {"ML_type": kind})
        for kind in ["gaussian", "poisson", "euclid", "anscombe"]
    ),
    ({"background": True}, {"floating_intensities": True}),
    ({"background": True}, {"poly_line_coeffs": "all"}),
    ({"intensity_renormalization": 0.01}, {}),
    ({"reg_del2": True}, {"reg_del2_amplitude": 1}),
    ({"hold_probe_power": True}, {"scale_probe_object": 100}),
    ({"reg_del2_amplitude": 1}, {"reg_del2": True, "ML_type": "poisson"}),
    ({"smooth_gradient": 2}, {}),
    ({"smooth_gradient_decay": 0.3}, {"smooth_gradient": 2}),
    ({"scale_precond": True}, {}),
    ({"scale_probe_object": 1000}, {}),
    ({"wavefield_precond": True}, {"wavefield_delta_object": 100}),
    ({"wavefield_delta_object": 1e4}, {"wavefield_precond": True}),
    ({"wavefield_delta_probe": 100}, {"wavefield_precond": True, "wavefield_delta_object": 100}),
]
MINIBATCHES = [
    {"numiter": 4},
    {"probe_support": 0.2},
    {"probe_fourier_support": 0.5},
    {"probe_update_start": 0},
    {"ML_type": "euclid"},
    {"batches": 2},
    {"step": 0.5},
    {"step_half_life": 2},
    {"momentum": 0.1},
    {"wavefield_damping": 0.05},
]
# Keys whose tests are with the features that they belong to.
ELSEWHERE = {
    *("engines", "name", "numiter_contiguous", "record_local_error", "stop_tolerance"),
    *("orthogonalize_probe", "coarse_phase", "position_refinement"),
    *("mask_pixels", "normalize_object", "probe_modes", "remove_grid_pattern"),
    "remove_flux_trend",
    *(key for engine in SEQUENTIAL for key in engine),
}
OPTIONS = [
    *(("LSQML", option, {}) for option in MINIBATCHES),
    *(("DM", *case) for case in [*EVERY_ENGINE, *PROJECTIONS, ({"alpha": 0.5}, {})]),
    *(("RAAR", *case) for case in [*EVERY_ENGINE, *PROJECTIONS, ({"beta": 0.5}, {})]),
    *(("ML", option, {"scale_probe_object": 100}) for option, _ in EVERY_ENGINE),
    *(("ML", *case) for case in LIKELIHOODS),
]
TOLERANCE = 1e-4
each_option = pytest.mark.parametrize(("engine", "option", "given"), OPTIONS, ids=str)
# The options that change how much memory an engine needs.
NEED_MEMORY = ("smooth_gradient", "obj_smooth_std", "probe_center_tol", "background")
LIMITS, REFERENCES = {}, {}


@pytest.fixture
def scan():
    return Scan(side=64, frames=12, flux_spread=0.2)


def reference_for(scan, keys):
    """The fixture's scan is always the same, so each engine's answer is worked out once."""
    if (known := str(keys)) not in REFERENCES:
        whole = reference(scan, scan.config(keys))
        kept = ("object", "probe", "errors", "background")
        REFERENCES[known] = SimpleNamespace(**{name: getattr(whole, name) for name in kept})
    return REFERENCES[known]


def check_option(scan, engine, option, given, run):
    config = scan.config({"name": engine, **given, **option})
    expected = reference_for(scan, {"name": engine, **given, **option})
    without = reference_for(scan, {"name": engine, **given})
    assert_differs(expected, without, 3 * TOLERANCE)
    assert_close(run(config), expected, TOLERANCE)
    if "background" in option:
        with h5py.File("out.ptyr") as file:
            assert (
                distance(file["ptyforge/background/SscanG00"][()], expected.background) < TOLERANCE
            )


@each_option
def test_option(scan, engine, option, given, device):
    check_option(scan, engine, option, given, lambda config: reconstruct(config, device))


@each_option
def test_option_streamed_on_three_ranks(scan, engine, option, given, either_device):
    def run(config):
        keys = config["engines"]["e0"]
        kind = str([engine, either_device, *map(keys.get, NEED_MEMORY)])
        if kind not in LIMITS:
            LIMITS[kind] = least_memory(config, either_device, ranks=3)
        return streamed(config, either_device, LIMITS[kind], ranks=3)

    check_option(scan, engine, option, given, run)


def test_every_engine_key_is_covered():
    keys = json.loads(ptyforge("params", "engines", "--json").stdout)
    keys = [key for key in keys if key["status"] in ("acts", "not in PtyPy")]
    acting = {key["key"].removeprefix("engines.*.") for key in keys}
    covered = {name for _, option, _ in OPTIONS for name in option}
    assert {key.split(".")[0] for key in acting} - covered == ELSEWHERE - covered


@pytest.mark.parametrize("engine", ["DM", "ML"])
def test_errors_are_recorded_for_each_group_and_each_frame(engine, device):
    scan = Scan()
    expected = reference(scan, scan.config({"name": engine, "numiter": 6}))
    grouped = {"name": engine, "numiter": 5, "numiter_contiguous": 3, "record_local_error": True}
    found = reconstruct(scan.config(grouped), device)
    np.testing.assert_allclose(found.errors, expected.errors[2::3], rtol=TOLERANCE)
    with h5py.File("out.ptyr") as file:
        of_frames = file["ptyforge/frame_errors/SscanG00"][()]
    assert of_frames.shape == (scan.frames, 3)
    np.testing.assert_allclose(of_frames.mean(axis=0), found.errors[-1], rtol=1e-9)


@pytest.mark.parametrize("near", [False, True])
def test_engines_follow_each_other(near, device):
    """The exit waves pass from DM to RAAR, and start afresh after ML."""
    scan = Scan(side=64, frames=12, near=near)
    config = scan.config(*({"name": name, "numiter": 2} for name in ["DM", "RAAR", "ML", "DM"]))
    assert_close(reconstruct(config, device), reference(scan, config), TOLERANCE)


@pytest.mark.sanitized
@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize("engine", ["DM", "RAAR", "ML", "LSQML"])
def test_an_engine_with_several_modes_and_an_odd_side(engine, near, device):
    scan = Scan(side=21, frames=12, object_modes=2, near=near)
    config = scan.config({"name": engine})
    assert_close(streamed(config, device), reference(scan, config), TOLERANCE)
