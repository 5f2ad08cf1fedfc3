"""The default recipe finds what the model lacks, mends it, and can be told otherwise."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from microscope import Microscope
from program import (
    assert_close,
    assert_same_bits,
    distance,
    flags,
    ptyforge,
    reconstruct,
    refusal,
    streamed,
    write_config,
)
from scan import Scan
from stopping import resume, stop_after
from textured import Textured

PLAIN = {
    "recipe": {
        **dict.fromkeys(["positions", "flux", "background", "mask"], False),
        "grid_pattern": False,
        "probe_modes": 1,
    }
}
BRIEF = {"recipe.max_iterations": 200}
BAD_PIXELS = (20, 27), (26, 22)


def troubled(*troubles, **options):
    scan = Textured(count=7, photons=300, modes=2 if "modes" in troubles else 1, **options)
    mean, places = scan.mean.copy(), scan.places.copy()
    if "positions" in troubles:
        places[1:] += scan.rng.normal(0, 0.7, places[1:].shape)
    if "flux" in troubles:
        mean *= scan.rng.uniform(0.7, 1.3, (scan.frames, 1, 1))
    if "background" in troubles:
        mean += 30
    for pixel in BAD_PIXELS if "mask" in troubles else ():
        mean[:, pixel[0], pixel[1]] *= 0.05
    scan.mask[:] = True
    scan.counts = scan.rng.poisson(mean).astype(float)
    scan.probe_modes, scan.start_probe = 1, scan.start_probe[:1]
    scan.store(places)
    return scan


def saved_config():
    with h5py.File("out.ptyr") as file:
        return json.loads(file["ptyforge/config"][()])


def decisions(log):
    return set(re.findall(r"recipe: (?!keeping|giving|regularising)(.*?), as ", log))


def misfit(result):
    return result.summary["quality"]["misfit_to_noise"]


def test_a_clean_scan_gets_the_plain_engines_one_result_and_one_picture():
    scan = troubled()
    plain = reconstruct(scan.job(), PLAIN, BRIEF)
    found = reconstruct(scan.job(), BRIEF)
    assert decisions(found.log) == set() and "position_fit" not in found.summary
    assert_same_bits(found, plain)
    with h5py.File("out.ptyr") as file:
        assert "background" not in file["ptyforge"]
    ptyforge("run", write_config(scan.job()), "--set", "recipe.max_iterations=30")
    assert sorted(path.name for path in Path("recons/job").iterdir()) == [
        "job_ML_0030.png",
        "job_ML_0030.ptyr",
    ]


@pytest.mark.converging
@pytest.mark.parametrize(
    ("trouble", "decision"),
    [
        ("positions", "refining the positions"),
        ("flux", "fitting each frame's flux"),
        ("background", "fitting a background"),
        ("mask", "masking pixels"),
        ("modes", "adding probe modes"),
    ],
)
def test_each_trouble_is_found_and_mended(trouble, decision, either_device):
    scan = troubled(trouble)
    plain = reconstruct(scan.job(), PLAIN, {"recipe.max_iterations": 100}, either_device)
    assert decisions(plain.log) == set() and misfit(plain) > 1.5
    found = reconstruct(scan.job(), either_device, {"recipe.max_iterations": 300})
    assert decision in decisions(found.log)
    assert not {"fitting a background", "adding probe modes"} <= decisions(found.log)
    assert misfit(found) < 1.1 and "warning" not in found.log
    if trouble == "positions":
        assert scan.misplacement(found) < 0.1 * scan.misplacement(plain)
    else:
        assert scan.error_of(found) < 0.8 * scan.error_of(plain)
    if trouble == "mask":
        masked = [engine["mask_pixels"] or [] for engine in saved_config()["engines"].values()]
        triples = np.concatenate(masked).reshape(-1, 3)
        assert sorted(map(tuple, triples[:, 1:])) == sorted(BAD_PIXELS)


@pytest.mark.converging
def test_a_wrong_scale_and_rotation_are_taken_out():
    scan = troubled()
    turn = np.array([[1.03, 0.02], [-0.02, 1.03]])
    scan.store((scan.places - scan.places[0]) @ turn + scan.places[0])
    found = reconstruct(scan.job())
    fit = found.summary["position_fit"]["SscanG00"]
    assert fit["scale"] == pytest.approx([1 / 1.03] * 2, abs=0.004)
    assert abs(fit["rotation"]) == pytest.approx(0.019, abs=0.003)
    assert "warning" not in found.log


def raster(photons=300):
    """Its frames lie on an exact grid, and its starting probe has a pattern of the same period."""
    scan = Textured(count=9, photons=photons)
    scan.places = 5.0 * np.array(list(np.ndindex(9, 9)))
    whole = scan.object[0]
    patches = [whole[y : y + scan.side, x : x + scan.side] for y, x in scan.places.astype(int)]
    waves = scan.probe * np.array(patches)[:, None]
    scan.counts = scan.rng.poisson((abs(scan.forward(waves)) ** 2).sum(1)).astype(float)
    scan.start_probe *= np.exp(0.3j * np.cos(2 * np.pi * np.arange(scan.side) / 5))
    scan.store()
    return scan


def ripple(result):
    """The amplitude of the phase's wave with a period of 5 columns, in the middle."""
    middle = result.object[0, 24:64, 24:64]
    steps = np.angle(middle[:, 1:] * middle[:, :-1].conj())[:, :35]
    return abs(np.mean(steps * np.exp(2j * np.pi * np.arange(35) / 5)))


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_rasters_grid_pattern_is_removed(ranks):
    job, brief = raster().job(), {"recipe": {**PLAIN["recipe"], "max_iterations": 50}}
    kept = reconstruct(job, brief)
    found = reconstruct(job, brief, {"recipe.grid_pattern": None}, ranks=ranks)
    assert decisions(found.log) == {"removing the raster's grid pattern"}
    assert ripple(found) < 0.2 * ripple(kept)
    assert misfit(found) == pytest.approx(misfit(kept), rel=0.03)


def test_a_low_dose_is_regularised_and_warned_of():
    scan = Textured(count=10, photons=0.25)
    keys = {"recipe": {**PLAIN["recipe"], "max_iterations": 120}}
    found = reconstruct(scan.job(), keys)
    assert "recipe: regularising" in found.log and "a wrong one would fit as well" in found.log
    rough = reconstruct(scan.job(), keys, {"recipe.regularization": False})
    assert scan.error_of(found) < 0.9 * scan.error_of(rough)


@pytest.mark.converging
def test_a_background_is_found_where_noise_is_most_of_the_misfit():
    scan, contrast = Textured(count=16, photons=7), 0.44
    scan.object **= contrast
    far = scan.forward(scan.probe * scan.patches_seen[:, None] ** contrast)
    halo = 1 / (1 + ((np.mgrid[:48, :48] - 24) ** 2).sum(0) / 100)
    scan.counts = scan.rng.poisson((abs(far) ** 2).sum(1) + 10 * halo / halo.mean()).astype(float)
    scan.store()
    found = reconstruct(scan.job(), {"recipe.max_iterations": 300})
    assert decisions(found.log) == {"fitting a background"}
    assert "keeping to fitting a background" in found.log
    unaware = reconstruct(scan.job(), {"recipe.max_iterations": 300, "recipe.background": False})
    assert scan.error_of(found) < scan.error_of(unaware)


def test_the_regulariser_does_not_trade_the_objects_scale_for_the_probes():
    scan = Textured(count=10, photons=0.25)
    keys = {"recipe": {**PLAIN["recipe"], "max_iterations": 120}}
    reconstruct(scan.job(), keys)
    *earlier, last = saved_config()["engines"].values()
    assert last["hold_probe_power"]

    def power(*chosen):
        return np.linalg.norm(reconstruct(scan.job(*chosen)).probe) ** 2

    last = {**last, "numiter": 40, "stop_tolerance": None}
    before = power(*earlier)
    assert power(*earlier, last) == pytest.approx(before, rel=0.02)
    assert power(*earlier, {**last, "hold_probe_power": False}) > 1.1 * before


def test_normalising_the_object_keeps_its_frames():
    scan, engine = troubled(), {"name": "LSQML", "numiter": 3}
    plain = reconstruct(scan.job(engine, sample={"fill": 2}))
    found = reconstruct(scan.job({**engine, "normalize_object": True}, sample={"fill": 2}))
    assert abs(plain.object[0, 30:50, 30:50]).mean() > 1.5
    assert abs(found.object[0, 30:50, 30:50]).mean() == pytest.approx(1, abs=0.05)
    assert misfit(found) == pytest.approx(misfit(plain), rel=1e-3)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_slope_of_the_modulus_that_the_frames_scales_hide_is_removed(ranks):
    scan = troubled()
    start = scan.job({"name": "LSQML", "numiter": 30})
    plain = reconstruct(start)

    def tilted(image, sign):
        y, x = np.indices(image.shape[1:]) - np.reshape(image.shape[1:], (2, 1, 1)) / 2
        return image * np.exp(sign * (0.004 * y - 0.006 * x))

    with h5py.File("out.ptyr", "r+") as file:
        for name, sign in ("obj", 1), ("probe", -1):
            stored = file[f"content/{name}/SscanG00/data"]
            stored[...] = tilted(stored[()], sign)
    Path("out.ptyr").rename("tilted.ptyr")
    loaded = {"model": "recon", "recon": {"rfile": "tilted.ptyr"}}
    engine = {"name": "ML", "numiter": 1, "ML_type": "anscombe", "floating_intensities": True}
    job = scan.job(engine, illumination=loaded, sample={**loaded, "process": None})
    kept = reconstruct(job)
    job["engines"] = {"a": {**engine, "remove_flux_trend": True}}
    found = reconstruct(job, ranks=ranks)
    assert scan.error_of(kept) > 2 * scan.error_of(plain)
    assert scan.error_of(found) < 1.1 * scan.error_of(plain)
    assert misfit(found) == pytest.approx(misfit(kept), rel=0.01)


def test_the_saved_config_and_a_streamed_resume_repeat_an_amended_run():
    job = troubled("mask", "modes").job()
    keys = {"recipe.max_iterations": 260, "recipe.background": False}
    found = reconstruct(job, keys)
    assert {"masking pixels", "adding probe modes"} <= decisions(found.log)
    stages = [engine["iterations"] for engine in found.summary["engines"].values()]
    saved = saved_config()
    assert resume(job, keys).summary["skipped"]
    repeated = reconstruct(saved)
    assert "recipe:" not in repeated.log
    assert_same_bits(repeated, found)
    stop_after(job, sum(stages[:-1]) - 3, keys)
    words = "-o", "out.ptyr", "--resume", *flags({**keys, "recipe.flux": False})
    assert (
        "recipe.flux was null and is false" in ptyforge("run", "job.json", *words, status=2).stderr
    )
    assert_same_bits(streamed(job, keys, extra=["--resume"]), found)


@pytest.mark.parametrize("ranks", [None, 2])
def test_decisions_can_be_forced(ranks):
    keys = dict.fromkeys(["positions", "flux", "background", "regularization"], True)
    settings = {"recipe": {**keys, "probe_modes": 2, "max_iterations": 24}}
    scan = troubled()
    found = reconstruct(scan.job(), settings, ranks=ranks)
    assert found.summary["iterations"] == 24 and len(found.probe) == 2
    assert abs(found.positions / scan.pixel - scan.places).max() > 1e-3
    last = saved_config()["engines"]["engine01"]
    assert last["floating_intensities"] and last["background"] and last["reg_del2"]
    assert last["remove_flux_trend"]


def test_ranks_make_the_same_decisions():
    job = troubled("flux", "mask").job()
    settings = {"recipe": {"max_iterations": 120, "probe_modes": 1}}
    alone, shared = reconstruct(job, settings), reconstruct(job, settings, ranks=2)
    assert decisions(shared.log) == decisions(alone.log) != set()
    assert_close(shared, alone, 1e-2)


def test_named_engines_get_what_they_say():
    job = troubled("flux").job({"name": "LSQML", "numiter": 3})
    found = reconstruct(job, {"recipe.flux": True})
    assert "recipe.flux has no effect here" in found.log
    assert_same_bits(found, reconstruct(job))


@pytest.mark.parametrize(
    ("engines", "message"),
    [
        ([{"name": "DM"}, {"name": "ML", "probe_modes": 2}], "cannot change in a job that runs DM"),
        ([{"name": "ML", "mask_pixels": [0, 1]}], "a scan, a row and a column"),
        ([{"name": "ML", "mask_pixels": [0, 1, 900]}], "lies outside the frames"),
    ],
)
def test_bad_changes_of_an_engine_are_refused(engines, message):
    assert message in refusal(Scan().config(*engines))


def test_masking_at_an_engine_equals_a_mask_in_the_file():
    scan, engine = troubled("mask"), {"name": "ML", "numiter": 4}
    triples = [number for pixel in BAD_PIXELS for number in (0, *pixel)]
    late = reconstruct(scan.job({**engine, "mask_pixels": triples}))
    assert distance(late.object, reconstruct(scan.job(engine)).object) > 1e-3
    scan.mask[tuple(np.transpose(BAD_PIXELS))] = False
    scan.store()
    assert_close(late, reconstruct(scan.job(engine)), 1e-5)


@pytest.mark.parametrize("noise", ["gaussian", "poisson", "euclid", "anscombe", "auto"])
def test_floating_intensities_work_with_every_noise_model_and_a_background(noise):
    scan, both = troubled("flux", "background"), {"floating_intensities": True, "background": True}
    last = {"name": "ML", "numiter": 15, "ML_type": noise, "wavefield_precond": True, **both}
    found = reconstruct(scan.job({"name": "LSQML", "numiter": 40, **both}, last))
    assert misfit(found) < 1.15
    assert found.errors[-1, 1] < found.errors[40, 1]


def test_scant_electrons_are_regularised_early_and_keep_a_modulus_of_one():
    scope = Microscope(rotation=30, defocus=50, dose=500).write()
    found = reconstruct(Path("frames.h5"), scope.three_numbers(), {"device.type": "cpu"})
    assert found.summary["engines"]["engine00"]["iterations"] < 10
    last = saved_config()["engines"]["engine01"]
    assert last["ML_type"] == "anscombe" and last["reg_del2"]
    middle = np.array(found.object.shape[1:]) // 2
    scanned = found.object[0, middle[0] - 15 : middle[0] + 15, middle[1] - 15 : middle[1] + 15]
    assert abs(scanned).mean() == pytest.approx(1, abs=0.03)
