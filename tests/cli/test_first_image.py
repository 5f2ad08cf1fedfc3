"""From a raw file to a picture: init, check, the templates, plot and export."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from beamline import prepare, write_cxi, write_eiger, write_nexus, write_plain, write_positions
from program import (
    PROGRAM,
    ROOT,
    assert_same_bits,
    ptyforge,
    read_result,
    reconstruct,
    write_config,
)
from scan import IDLE, Scan


def defocused_scan(curvature, **options):
    """An upright F of positive phase, lit by a beam away from its focus."""
    scan = Scan(side=48, frames=100, probe_modes=1, step=0.1, **options)
    letter = np.zeros(scan.object.shape[1:])
    letter[32:62, 36:42] = letter[32:38, 36:60] = letter[44:50, 36:54] = 1
    scan.letter = letter > 0
    scan.object = (scan.object**0.2 * np.exp(1j * letter)).astype(complex)
    radius = np.hypot(*(np.ogrid[:48, :48][axis] - 24 for axis in (0, 1))) / 9
    scan.probe = 40 * np.exp(-(radius**6) + 1j * curvature * radius**2)[None]
    scan.counts = scan.rng.poisson(
        abs(scan.forward(scan.waves(scan.probe, scan.object)))[:, 0, 0] ** 2
    )
    scan.mask[:] = True
    scan.write()
    return scan


@pytest.mark.parametrize("curvature", [-5, 0, 5])
def test_two_commands_give_an_image(curvature):
    Path("raw").mkdir()
    write_cxi(defocused_scan(curvature), "raw/scan.cxi")
    ptyforge("init", "raw/scan.cxi", "-o", "raw/job.json", "--device", "cpu")
    block = json.loads(Path("raw/job.json").read_text())["scans"]["scan"]
    assert block["subpixel"]
    assert block["data"] == {"name": "Auto", "file": "scan.cxi"}
    if curvature:
        assert np.sign(block["illumination"]["propagation"]["parallel"]) == np.sign(curvature)
    ptyforge("run", "raw/job.json", "--device", "cpu")
    assert read_result("recons/job/job_ML_0800.ptyr").errors[-1, 1] < 1
    assert Path("recons/job/job_ML_0800.png").exists()


def search_log(scan):
    write_cxi(scan, "scan.cxi")
    words = "init", "scan.cxi", "-o", "job.json", "--device", "cpu"
    return ptyforge(*words, "--set=recipe.orientation=false").stderr


def best_and_worst_trial(log):
    return map(float, re.search(r"leaves (\S+) times .* up to (\S+)", log).groups())


def test_a_changing_flux_does_not_hide_the_defocus():
    scan = defocused_scan(5)
    flux = scan.rng.uniform(0.3, 1, (scan.frames, 1, 1))
    scan.counts = scan.rng.binomial(scan.counts, flux)
    best, worst = best_and_worst_trial(search_log(scan))
    assert best < 1.5 and worst > 4 * best


def test_the_trials_pass_over_a_middle_that_is_empty():
    scan = Scan(side=32, frames=900, probe_modes=1, step=0.1)
    y, x = np.indices(scan.object.shape[1:]) - np.reshape(scan.object.shape[1:], (2, 1, 1)) / 2
    phase = scan.texture(scan.object.shape, 1.5)
    scan.object = np.exp(0.7j * phase * (np.hypot(y, x) > 0.28 * len(y)))
    radius = np.hypot(*(np.indices((32, 32)) - 16)) / 6
    scan.probe = 40 * np.exp(-(radius**6) - 5j * radius**2)[None]
    waves = scan.waves(scan.probe, scan.object)
    scan.counts = scan.rng.poisson(abs(scan.forward(waves))[:, 0, 0] ** 2)
    scan.mask[:] = True
    log = search_log(scan)
    best, worst = best_and_worst_trial(log)
    assert "a defocus of -" in log and worst > 4 * best


def test_init_finds_the_orientation_unless_it_is_forbidden():
    scan = defocused_scan(5)
    scan.counts = scan.counts.transpose(0, 2, 1)
    write_cxi(scan, "scan.cxi")
    words = "init", "scan.cxi", "-o", "job.json", "--device", "cpu"
    assert "taking the orientation 4" in ptyforge(*words).stderr
    assert json.loads(Path("job.json").read_text())["scans"]["scan"]["data"]["orientation"] == 4
    ptyforge(*words, "--set", "recipe.orientation=false")
    assert "orientation" not in json.loads(Path("job.json").read_text())["scans"]["scan"]["data"]


@pytest.mark.sanitized
def test_init_finds_a_centre_that_the_file_lacks_and_takes_settings():
    scan = defocused_scan(5)
    scan.counts = np.roll(scan.counts, (4, -6), (1, 2))
    write_plain(scan)
    write_positions(scan)
    assert "lacks: positions" in ptyforge("init", "frames.h5", "-o", "job.json", status=3).stderr
    given = ["positions.file=positions.csv", "energy=8", "distance=1", "psize=1e-4"]
    ptyforge(
        "init", "frames.h5", "-o", "job.json", *(f"--set=scans.scan.data.{one}" for one in given)
    )
    data = json.loads(Path("job.json").read_text())["scans"]["scan"]["data"]
    assert data["center"] == [28, 18] and data["energy"] == 8


@pytest.mark.big
@pytest.mark.shared
def test_init_on_a_measured_cone_beam_scan(shared):
    folder = shared / "data/measured/p25_nearfield"
    given = [
        "--set=scans.scan.propagation=nearfield",
        "--set=scans.scan.data.focus_distance=3.65e-3",
    ]
    ptyforge("init", folder / "scan.cxi", "-o", "job.json", *given)
    with h5py.File(folder / "reference.h5") as file:
        assert reconstruct("job.json").errors[-1, 1] < file["error"][-1, 1]
    # With the reference's own engines and rounding, it is the reference's image.
    engines = json.loads((folder / "config.json").read_text())["engines"]
    reconstruct("job.json", {"engines": engines, "scans.scan.subpixel": False})
    command = [sys.executable, "-B", shared / "bench/judge.py", "out.ptyr", folder / "reference.h5"]
    assert float(subprocess.run(command, capture_output=True, check=True).stdout) <= 0.02


def test_check_describes_the_scan():
    scan = Scan()
    found = json.loads(ptyforge("check", write_config(scan.config()), "--json").stdout)["scans"][
        "scan"
    ]
    mean = (scan.counts * scan.mask).mean(axis=0)
    assert found["mean_counts"] == pytest.approx(mean.sum())
    assert found["masked_share"] == pytest.approx(1 - scan.mask.mean())
    assert found["center_of_mass"][0] == pytest.approx(
        mean.sum(axis=1) @ np.arange(32) / mean.sum()
    )
    assert found["field_of_view_m"] == pytest.approx(scan.corners.max(axis=0) * scan.pixel)
    assert 0.75 < found["overlap"] < 0.9
    done = ptyforge("check", "job.json")
    assert len(done.stdout.splitlines()) < 15 and "warning" not in done.stderr


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        ("data.mask.invert=true", "is the mask inverted?"),
        ("data.distance=1000", "check the units"),
        ("data.energy=2000", "may be eV"),
        ('illumination={"aperture": {"size": 1}}', "too large for the frame"),
    ],
)
def test_doubts(command, setting, warning):
    config = write_config(Scan(frames=300).config(IDLE))
    settings = [f"--set=scans.scan.{setting}"] + ["--set=scans.scan.data.distance=250"] * (
        "energy" in setting
    )
    assert warning in ptyforge(command, config, *settings).stderr


@pytest.mark.parametrize("ranks", [None, 3])
def test_bad_frames_are_named_and_dropped(ranks, either_device):
    scan = Scan(side=16, frames=400)
    scan.counts[17] = 0
    scan.counts[250] *= 1000
    scan.write()
    found = reconstruct(scan.config(), either_device, ranks=ranks)
    assert "frame 17 is blank, frame 250 is" in found.log and len(prepare("job.json").counts) == 398
    report = json.loads(ptyforge("check", "job.json", "--json").stdout)["scans"]["scan"]
    assert (report["blank_frames"], report["runaway_frames"]) == ([17], [250])
    assert (
        len(reconstruct(scan.config(), {"scans.scan.data.keep_bad_frames": True}).positions) == 400
    )
    scan.counts, scan.corners = (
        np.delete(array, [17, 250], 0) for array in (scan.counts, scan.corners)
    )
    scan.write()
    assert_same_bits(found, reconstruct(scan.config(), either_device, ranks=ranks))


@pytest.mark.parametrize("orientation", range(8))
def test_start_result_and_picture_have_the_samples_hand_and_sign(orientation):
    image = pytest.importorskip("PIL.Image")
    scan = defocused_scan(5)
    flipped = scan.counts[:, :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]
    scan.start_probe = scan.probe
    scan.write(flipped.swapaxes(1, 2) if orientation & 4 else flipped)
    # Where the beam is in the stored frames, which reversing an even side has moved by a pixel.
    center = [24 - bool(orientation & 2), 24 - bool(orientation & 1)][
        :: -1 if orientation & 4 else 1
    ]
    settings = {"scans.scan.data.orientation": orientation, "scans.scan.data.center": center}
    settings |= {"scans.scan.sample": "stxm", "io.picture": True}

    def likeness(found):
        return np.corrcoef(found.flat, scan.letter[24:-24, 24:-24].flat)[0, 1]

    start = reconstruct(scan.config(IDLE), settings).object[0]
    assert likeness(np.angle(start[24:-24, 24:-24])) > 0.5
    found = reconstruct(
        scan.config({"name": "DM", "numiter": 30, "probe_update_start": 99}), settings
    ).object[0]
    assert likeness(np.angle(found[24:-24, 24:-24] / found[24:-24, 24:-24].mean())) > 0.9
    high, wide = (extent - 48 for extent in found.shape)
    scale = 480 / max(high, wide)
    panel = image.open("out.png").convert("L").crop((16, 28, 16 + wide * scale, 28 + high * scale))
    assert likeness(np.array(panel.resize((wide, high)))) > 0.8


def test_export():
    tifffile = pytest.importorskip("tifffile")
    found = reconstruct(Scan(object_modes=2).config())
    ptyforge("export", "out.ptyr", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        np.testing.assert_allclose(file.asarray()[::2], np.angle(found.object), atol=1e-6)
        np.testing.assert_allclose(file.asarray()[1::2], abs(found.object), rtol=1e-6)
        pixels, microns = file.pages[0].tags["XResolution"].value
        assert file.imagej_metadata["unit"] == "micron"
        assert 1e-6 * microns / pixels == pytest.approx(found.pixel[1], rel=1e-6)
    ptyforge("export", "out.ptyr", "-o", "out.cxi")
    with h5py.File("out.cxi") as file:
        np.testing.assert_array_equal(file["entry_1/data_1/data"], found.object)
        np.testing.assert_array_equal(file["entry_1/image_2/data"], found.probe)
    assert "must end in" in ptyforge("export", "out.ptyr", "-o", "out.jpg", status=2).stderr


def write_near_field(_):
    write_cxi(Scan(near=True, probe_modes=1), distance=0.1, pixel=1e-5)


TEMPLATES = {
    "minimal_dm": Scan.write,
    "dm_then_ml": Scan.write,
    "mixed_states": Scan.write,
    "cxi": write_cxi,
    "nexus_raster": write_nexus,
    "eiger": write_eiger,
    "near_field": write_near_field,
}


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.converging
def test_template(name):
    TEMPLATES[name](defocused_scan(0))
    shutil.copy(ROOT / f"templates/{name}.json", "job.json")
    cropped = {"scans.scan.data.shape": 48} if name == "eiger" else {}
    errors = reconstruct("job.json", {"device.type": "cpu"}, cropped).errors[:, 1]
    assert errors[-1] < 0.3 * errors[0]
    assert {path.stem for path in ROOT.glob("templates/*.json")} == {
        *TEMPLATES,
        "simulated",
        "live",
        "electrons",
        "multislice",
        "varying_probe",
    }


def test_a_tomography_series():
    for angle in ("000", "090"):
        write_cxi(Scan(), f"angle{angle}.cxi")
    command = [ROOT / "templates/tomography.sh", ROOT / "templates/cxi.json", *Path().glob("*.cxi")]
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    subprocess.run(command, env=environment, capture_output=True, check=True)
    results = [
        read_result(f"recons/angle{angle}/angle{angle}_ML_0800.ptyr") for angle in ("000", "090")
    ]
    assert_same_bits(*results)


@pytest.mark.parametrize(("config", "second"), [("jobs/a.json", "b.cxi"), ("job.json", "a.nxs")])
def test_a_tomography_series_replaces_neither_its_config_nor_a_job(config, second):
    Path("jobs").mkdir()
    shutil.copy(ROOT / "templates/cxi.json", config)
    command = [ROOT / "templates/tomography.sh", config, "a.cxi", second]
    assert subprocess.run(command, capture_output=True).returncode == 2
    assert Path(config).read_text() == (ROOT / "templates/cxi.json").read_text()
