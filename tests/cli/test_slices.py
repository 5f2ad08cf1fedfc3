"""Thick objects: `slices`, `tilt` and `penalties`."""

import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image
from program import (
    ROOT,
    assert_close,
    assert_differs,
    assert_same_bits,
    distance,
    ptyforge,
    reconstruct,
    refusal,
    streamed,
    write_config,
)
from scan import Scan, angular_spectrum, write_start
from stopping import resume, stop_after
from thick import Thick, stored

LSQML = {"name": "LSQML", "numiter": 40}
ML = {
    "name": "ML",
    "numiter": 40,
    "ML_type": "anscombe",
    "wavefield_precond": True,
    "wavefield_damping": 0.01,
    "coarse_phase": True,
    "probe_update_start": 0,
    "probe_support": None,
}
# Its step is too short to change anything, so its result is the start.
IDLE = {"name": "LSQML", "numiter": 1, "step": 1e-30, "probe_update_start": 9}
each_engine = pytest.mark.parametrize("engine", [LSQML, ML], ids=["LSQML", "ML"])


def misfit(result):
    return result.summary["quality"]["misfit_to_noise"]


def busy_job():
    """Short, and with all that can go together with slices."""
    scan = Thick((6, 3), count=5, variation=0.1)
    refining = {"position_refinement": {"method": "Gradient", "start": 2}}
    return scan.job(
        {**LSQML, "numiter": 7, **refining},
        {**ML, "numiter": 3},
        slices={"spacing": scan.gaps, "fit_thickness": True, "fit_tilt": True},
        coherence={"num_probe_modes": 2},
        varying_probe={"eigenprobes": 2},
        penalties={"modulus": 0.1, "positivity": 0.01, "sparsity": 0.001},
    )


# ---- The model ----


@each_engine
def test_the_slices_come_back_in_the_order_that_the_beam_meets_them(engine, either_device):
    scan = Thick()
    result = reconstruct(scan.job(engine), either_device)
    slices = stored("slices")
    for index in 0, 1:
        assert scan.likeness(slices[index], scan.slices[index]) > 0.9
        assert scan.likeness(slices[index], scan.slices[1 - index]) < 0.4
    assert distance(result.object[0], slices.prod(0)) < 1e-6
    np.testing.assert_allclose(stored("slice_depths"), [0, scan.gaps[0]])


def test_the_default_recipe_fits_what_one_slice_cannot():
    scan = Thick()
    result = reconstruct(scan.job())
    assert misfit(result) < 1.5
    assert "penalties.depth" not in result.log
    assert min(map(scan.likeness, stored("slices"), scan.slices)) > 0.95
    assert misfit(reconstruct(scan.job(LSQML, slices={}))) > 20


def test_the_default_recipe_ties_many_slices_together_and_saves_that():
    config = Thick((2, 2, 2), count=4).job()
    result = reconstruct(config, {"recipe.max_iterations": 6})
    assert "recipe: setting scans.scan.penalties.depth" in result.log
    with h5py.File("out.ptyr") as file:
        saved = json.loads(file["ptyforge/config"][()])
    assert_same_bits(reconstruct(saved), result)
    assert_differs(reconstruct(saved, {"scans.scan.penalties.depth": 0}), result, 1e-5)


def test_slices_that_amplify_do_not_make_the_steps_overshoot():
    scan = Thick(count=6)
    plain, bright = (reconstruct(scan.job(LSQML, sample={"fill": fill})) for fill in (1, 6))
    assert misfit(bright) < 3 * misfit(plain)


def write_truth(scan):
    write_start("truth.ptyr", probe=scan.probe, obj=scan.slices.prod(0)[None])
    with h5py.File("truth.ptyr", "a") as file:
        file["ptyforge/slices/SearlierG00"] = scan.slices.astype("c8")
        file["ptyforge/slice_depths/SearlierG00"] = np.cumsum([0, *scan.gaps])
    return {"illumination": "truth.ptyr", "sample": "truth.ptyr"}


def test_the_truth_explains_the_frames_with_unequal_gaps_and_a_tilt(device):
    scan = Thick((7, 2), tilt=(0.1, -0.2), count=4)
    keys = {**write_truth(scan), "tilt": scan.tilt}
    assert misfit(reconstruct(scan.job(IDLE, **keys), device)) < 1.5
    for wrong in {"tilt": 0}, {"tilt": scan.tilt[::-1]}, {"slices": {"spacing": scan.gaps[::-1]}}:
        assert misfit(reconstruct(scan.job(IDLE, **{**keys, **wrong}), device)) > 20


@pytest.mark.parametrize("near", [False, True], ids=["far", "near"])
def test_slices_without_gaps_give_the_frames_of_their_product(near):
    config = Scan(near=near).config(IDLE)
    thin = reconstruct(config)
    thick = reconstruct(config, {"scans.scan.slices": {"count": 3, "spacing": 0}})
    assert stored("slices").shape[0] == 3
    assert_close(thick, thin, 1e-4)


def test_one_slice_and_no_eigenprobes_change_no_bit():
    config = Scan().config({"name": "DM"}, {"name": "LSQML"}, {"name": "ML"})
    keys = {"slices": {"count": 1, "thickness": 1e-3}, "varying_probe": {"eigenprobes": 0}}
    given = reconstruct(config, {f"scans.scan.{key}": value for key, value in keys.items()})
    assert "slices.thickness has no effect here" in given.log
    assert stored("slices") is None
    assert_same_bits(given, reconstruct(config))


def test_with_a_thickness_the_probe_is_given_and_stored_at_the_surface():
    scan = Thick((8,), count=4)
    keys = write_truth(scan)
    backwards = angular_spectrum(scan.side, scan.pixel, -scan.gaps[0] / 2)
    at_surface = np.fft.ifft2(np.fft.fft2(scan.probe) * backwards)
    write_start("surface.ptyr", probe=at_surface)
    keys |= {"illumination": "surface.ptyr", "slices": {"count": 2, "thickness": 2 * scan.gaps[0]}}
    result = reconstruct(scan.job(IDLE, **keys))
    assert misfit(result) < 1.5
    assert distance(result.probe, at_surface) < 1e-5
    np.testing.assert_allclose(stored("slice_depths"), np.array([0.5, 1.5]) * scan.gaps[0])


def test_forty_slices_run_and_their_waves_take_memory_by_the_block():
    def least_need(scan, count):
        config = scan.job(LSQML, slices={"count": count, "thickness": scan.gaps[0]})
        message = refusal(config, {"device.memory_limit": 1}, status=4, command="check")
        number, unit = message.split("needs at least ")[1].split()[:2]
        return float(number) * 1024 ** "KM".index(unit[0]) * 1024

    scan = Thick(count=6)
    field_bytes, wave_bytes = 8 * scan.slices[0].size, 8 * scan.side**2
    growth = (least_need(scan, 40) - least_need(scan, 2)) / 38
    assert 4 * field_bytes + wave_bytes < growth < 5 * field_bytes + 3 * wave_bytes
    slices = {"count": 40, "thickness": 2 * scan.gaps[0]}
    errors = reconstruct(scan.job({**LSQML, "numiter": 4}, slices=slices)).errors[:, 1]
    assert errors[-1] < errors[0] / 3


# ---- Thickness, tilt and penalties ----


def test_a_wrong_thickness_is_fitted():
    scan = Thick()
    slices = {"count": 2, "spacing": 0.7 * scan.gaps[0], "fit_thickness": True}
    result = reconstruct(scan.job({**LSQML, "numiter": 80}, slices=slices))
    assert stored("slice_depths")[1] == pytest.approx(scan.gaps[0], rel=0.05)
    assert "the fitted thickness is" in result.log


def test_a_tilt_is_fitted():
    scan = Thick((4, 4), tilt=(0.1, -0.2), alike=True)
    reconstruct(scan.job({**LSQML, "numiter": 70}, slices={"spacing": scan.gaps, "fit_tilt": True}))
    np.testing.assert_allclose(stored("tilt"), scan.tilt, atol=0.1 * abs(scan.tilt[1]))


MEASURES = {
    "depth": lambda slices: np.linalg.norm(np.diff(slices, axis=0)),
    "modulus": lambda slices: np.linalg.norm(abs(slices) - 1),
    "positivity": lambda slices: np.linalg.norm(np.minimum(np.angle(slices), 0)),
    "sparsity": lambda slices: abs(np.angle(slices)).sum(),
}


@each_engine
def test_each_penalty_lowers_what_it_measures(engine):
    scan, engine = Thick(count=5), {**engine, "numiter": 15}
    reconstruct(scan.job(engine))
    free = stored("slices")
    for name, measure in MEASURES.items():
        reconstruct(scan.job(engine, penalties={name: 0.03 if name == "sparsity" else 1}))
        assert measure(stored("slices")) < 0.6 * measure(free), name


# ---- Starts ----


def test_a_start_from_other_counts_of_slices_keeps_the_matter_and_the_focus():
    scan = Thick(count=5)
    y, x = np.indices(scan.slices.shape[1:])
    phase = 9 * np.exp(-((y - 20) ** 2 + (x - 20) ** 2) / 200)  # it wraps round
    write_start("thin.ptyr", probe=scan.probe, obj=0.8 * np.exp(1j * phase)[None])
    thickness = 2 * scan.gaps[0]

    def start(path, count):
        slices = {"count": count, "thickness": thickness}
        result = reconstruct(scan.job(IDLE, illumination=path, sample=path, slices=slices))
        shutil.copy("out.ptyr", f"{count}.ptyr")
        return result

    def assert_shares(count):
        expected = 0.8 ** (1 / count) * np.exp(1j * phase / count)
        for layer in stored("slices"):
            assert (
                distance(layer * np.exp(1j * np.angle(np.vdot(layer, expected))), expected) < 1e-4
            )

    backwards = angular_spectrum(scan.side, scan.pixel, -thickness / 2)
    at_surface = np.fft.ifft2(np.fft.fft2(scan.probe) * backwards)
    assert distance(start("thin.ptyr", 2).probe, at_surface) < 1e-4
    assert_shares(2)
    assert distance(start("2.ptyr", 3).probe, at_surface) < 1e-4
    assert_shares(3)
    back = start("3.ptyr", 1)
    assert distance(back.probe, scan.probe) < 1e-4
    assert distance(back.object[0], 0.8 * np.exp(1j * phase)) < 1e-4


@pytest.mark.parametrize("sample", [{"fill": 0.5}, "stxm"], ids=["fill", "stxm"])
def test_the_slices_product_is_the_start_of_a_thin_object(sample):
    scan = Thick(count=5)
    thin = reconstruct(scan.job(IDLE, sample=sample, slices={}))
    assert distance(reconstruct(scan.job(IDLE, sample=sample)).object, thin.object) < 1e-5


# ---- Streams, ranks, devices and checkpoints ----


@pytest.mark.sanitized
def test_streamed_and_resumed_runs_give_the_same_bits(either_device):
    config = busy_job()
    whole = reconstruct(config, either_device)
    arrays = {name: stored(name) for name in ("slices", "tilt", "eigenprobes", "probe_weights")}
    assert all(np.ptp(array) != 0 for array in arrays.values())
    assert_same_bits(streamed(config, either_device), whole)
    for iterations in 5, 8:
        stop_after(config, iterations, either_device)
        assert_same_bits(resume(config, either_device), whole)
        for name, array in arrays.items():
            np.testing.assert_array_equal(stored(name), array)


@pytest.mark.sanitized
def test_ranks_and_devices_agree_with_one_cpu(device):
    config = busy_job()
    alone, weights = reconstruct(config), stored("probe_weights")
    assert_close(reconstruct(config, device, ranks=2), alone, 2e-3)
    assert distance(stored("probe_weights"), weights) < 2e-3
    assert_differs(reconstruct(config, {"scans.scan.varying_probe": {}}), alone, 2e-3)


def test_scans_share_a_thick_object():
    scan = Thick()
    config = scan.job({**LSQML, "numiter": 25})
    config["scans"]["again"] = {**config["scans"]["scan"], "sample": {"shared_with": "scan"}}
    reconstruct(config)
    assert min(map(scan.likeness, stored("slices"), scan.slices)) > 0.9
    assert "give both the same slices.count" in refusal(config, {"scans.again.slices": {}})


# ---- Outputs ----


def test_the_pictures_section_has_each_slice_at_its_depth():
    reconstruct(Thick((6, 3), count=12).job(IDLE))
    with h5py.File("out.ptyr", "a") as file:
        slices = next(iter(file["ptyforge/slices"].values()))
        stripes = np.arange(slices.shape[2]) == slices.shape[2] // 2 + np.c_[[-5, 5, 0]]
        slices[:] = np.exp(1j * stripes)[:, None] * np.ones(slices.shape)
        next(iter(file["content/obj"].values()))["data"][0] = slices[()].prod(0)
    ptyforge("export", "out.ptyr", "-o", "stripes.png")
    section = np.array(Image.open("stripes.png").convert("L"), float)[-161:-28, 16:1072]
    first, second, third = (np.flatnonzero(row > 200).mean() for row in section[[22, 66, 110]])
    assert first + 50 < third < second - 50
    assert third == pytest.approx((first + second) / 2, abs=2)


def test_the_picture_and_the_exports_have_the_slices_and_the_eigenprobes():
    def height_of(png):
        with open(png, "rb") as file:
            return int.from_bytes(file.read(24)[20:], "big")

    ptyforge("run", write_config(Scan().config()), "-o", "thin.ptyr")
    ptyforge("run", write_config(busy_job()), "-o", "out.ptyr")
    assert height_of("out.png") > height_of("thin.png") + 500
    ptyforge("export", "out.ptyr", "-o", "again.png")
    assert height_of("again.png") == height_of("out.png")

    ptyforge("export", "out.ptyr", "-o", "out.cxi")
    ptyforge("export", "out.ptyr", "--clean", "-o", "clean.cxi")
    with h5py.File("out.cxi") as file, h5py.File("clean.cxi") as clean:
        for name, key in [
            ("slices", "image_3/data"),
            ("slice_depths", "image_3/depths"),
            ("eigenprobes", "image_4/data"),
            ("probe_weights", "image_2/weights"),
        ]:
            np.testing.assert_array_equal(file["entry_1"][key], stored(name))
        assert clean["entry_1/image_3/phase"].shape == (3, *clean["entry_1/image_1/phase"].shape)

    ptyforge("export", "out.ptyr", "-o", "out.tif")
    slices = stored("slices")
    with open("out.tif", "rb") as file:
        pages = np.frombuffer(file.read()[-8 * slices.size :], "f4")
    pages = pages.reshape(3, 2, *slices.shape[1:])
    assert distance(pages[:, 1] * np.exp(1j * pages[:, 0]), slices) < 1e-6


# ---- Refusals and warnings ----


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("keys", "engine", "message"),
    [
        ({}, {"name": "DM"}, 'the engine "e0" is DM, which cannot fit several slices'),
        ({}, {"name": "EPIE"}, "is EPIE, which cannot fit several slices"),
        ({}, {"name": "ML", "poly_line_coeffs": "all"}, "poly_line_coeffs"),
        ({}, {"name": "ThreePIE", "number_of_slices": 2}, "slices.count and slices.spacing"),
        ({"slices": {"count": 2}}, LSQML, "slices.thickness: found no such key"),
        ({"slices": {"count": 2, "thickness": 1, "spacing": 1}}, LSQML, "give one"),
        ({"slices": {"count": 4, "spacing": [1, 2]}}, LSQML, "found 2 gaps; 4 slices have 3"),
        ({"slices": {"count": 257, "spacing": 1}}, LSQML, "slices.count"),
        ({"coherence": {"num_object_modes": 2}}, LSQML, "has one mode"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(keys, engine, message):
    assert message in refusal(Thick(count=2).job(engine, **keys), command="check")


def test_a_wave_that_would_wrap_round_the_frame_draws_a_warning():
    scan = Thick(count=4)
    assert "wrap round" not in reconstruct(scan.job(IDLE)).log
    # Light that filled the detector would leave the frame here, but these frames have a small disc.
    slices = {"count": 2, "spacing": 2 * scan.gaps[0]}
    assert "wrap round" not in reconstruct(scan.job(IDLE, slices=slices)).log
    slices = {"count": 2, "spacing": f"{5e3 * scan.gaps[0]} mm"}
    assert "wrap round the frame" in reconstruct(scan.job(IDLE, slices=slices)).log


def test_the_template_runs():
    Scan(frames=12)
    config = json.loads((ROOT / "templates/multislice.json").read_text())
    reconstruct({**config, "engines": {"a": {**LSQML, "numiter": 2}}})
    assert len(stored("slices")) == config["scans"]["scan"]["slices"]["count"]
