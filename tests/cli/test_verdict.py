"""quality.misfit_to_noise, and the warnings about a bad fit."""

import h5py
import numpy as np
import pytest
from beamline import write_cxi
from program import ptyforge, reconstruct, streamed
from scan import IDLE, Scan, write_start


def at_the_truth(scan, engine=IDLE):
    write_start(scan.start_path, probe=scan.probe, obj=scan.object)
    return scan.config(engine)


def verdict(found):
    return found.summary["quality"]["misfit_to_noise"]


@pytest.mark.parametrize("photons", [0.05, 2, 300])
def test_the_truth_scores_about_one_at_any_dose(photons, either_device):
    found = reconstruct(at_the_truth(Scan(photons=photons, frames=60)), either_device)
    assert verdict(found) == pytest.approx(1, abs=0.05)
    assert f"misfit_to_noise is {verdict(found):.3g}" in found.log
    assert "the misfit is" not in found.log
    with h5py.File("out.ptyr") as file:
        assert file["ptyforge/quality/misfit_to_noise"][()] == verdict(found)


def test_a_bad_fit_draws_a_warning_on_any_ranks_and_streamed():
    config = Scan().config(IDLE)
    found = reconstruct(config)
    assert verdict(found) > 10
    assert "warning" in found.log and "the misfit is" in found.log
    assert "too few iterations" in found.log
    assert verdict(streamed(config, ranks=2)) == pytest.approx(verdict(found), rel=1e-5)


def test_floating_scales_count_as_fitted():
    scan = Scan(flux_spread=0.4)
    engine = {"name": "ML", "numiter": 1, "ML_type": "euclid"}
    assert verdict(reconstruct(at_the_truth(scan, engine))) > 5
    floating = at_the_truth(scan, {**engine, "floating_intensities": True})
    assert verdict(reconstruct(floating)) < 1.1


def test_the_unknown_gain_and_read_noise_of_a_ccd_are_allowed_for():
    scan = Scan(side=64, frames=20, photons=100)
    axis = np.arange(64) - 32
    radius = np.hypot(axis[:, None], axis)
    scan.probe[:] = 100 * np.exp(0.03j * radius**2 - (radius / 12) ** 4)
    mean = (abs(scan.forward(scan.waves(scan.probe, scan.object))) ** 2).sum((1, 2))
    scan.write(30 * scan.rng.poisson(mean) + scan.rng.normal(0, 12, mean.shape).clip(0))
    scan.probe *= 30**0.5
    found = reconstruct(at_the_truth(scan))
    assert "times the variance of photon counts" in found.log
    assert 0.7 < verdict(found) < 1.5


def test_holograms_that_are_taken_for_the_far_field_draw_a_warning():
    scan = Scan(near=True, probe_modes=1)
    flat = np.full_like(scan.probe, 20)
    scan.write(scan.rng.poisson(abs(scan.forward(scan.waves(flat, scan.object))[:, 0, 0]) ** 2))
    wrong = {"scans.scan.propagation": "farfield", "scans.scan.data.distance": 2e-3}
    assert "look like the near field" in reconstruct(scan.config(IDLE), wrong).log
    assert "look like the near field" not in reconstruct(Scan().config(IDLE)).log


@pytest.mark.parametrize("near", [False, True])
def test_the_search_for_a_start_warns_of_holograms_too(near):
    scan = Scan(near=near, probe_modes=1)
    if near:
        waves = scan.waves(np.full_like(scan.probe, 20), scan.object)
        scan.counts = scan.rng.poisson(abs(scan.forward(waves)[:, 0, 0]) ** 2)
    write_cxi(scan, "scan.cxi", **({"distance": 2e-3, "pixel": 1e-7} if near else {}))
    log = ptyforge("init", "scan.cxi", "-o", "job.json", "--device", "cpu").stderr
    assert ("look like the near field" in log) == near
