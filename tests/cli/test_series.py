"""A tomographic series: a batch that passes its probe on, its verdicts, and the stack."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from beamline import write_cxi
from program import PROGRAM, ROOT, assert_same_bits, ptyforge, read_result, reconstruct
from scan import Scan, write_start

BALLS = [(0, -6, 3, 8, -0.12), (0, 8, -5, 5, -0.2), (-11, 0, 0, 4, -0.15)]  # y, x, z, radius, rad
ANGLES = np.arange(0, 180, 12.0)
ENGINE = {"name": "LSQML", "numiter": 40, "probe_update_start": 0}


def phase_of(y, x, degrees):
    """The line integral through the balls, at pixels counted from the axis."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return sum(
        2 * rate * np.sqrt(np.maximum(r**2 - (y - at) ** 2 - (x - a * cosine - b * sine) ** 2, 0))
        for at, a, b, r, rate in BALLS
    )


def write_projection(number, degrees, damage=lambda counts: counts, probe=None):
    """All have one probe, and each scan lies a few pixels off the others."""
    scan = Scan(side=16, probe_modes=1, name=f"p{number:02}")
    rng = np.random.default_rng(number)
    raster = 3 * np.indices((15, 15)).reshape(2, -1).T + rng.integers(0, 2, (225, 2))
    scan.corners, first = raster, rng.integers(-2, 3, 2) - 21
    y, x = np.indices(raster.max(0) + 16) + (first - 8)[:, None, None]
    waves = scan.waves(
        scan.probe if probe is None else probe, np.exp(1j * phase_of(y, x, degrees))[None]
    )
    scan.counts = damage(rng.poisson((abs(scan.forward(waves)) ** 2).sum((1, 2))))
    scan.corners = raster + first
    scan.write()
    write_start(scan.start_path, probe=scan.start_probe)
    with h5py.File(scan.path, "r+") as file:
        file["entry/sample/rotation_angle"] = np.radians([degrees - 0.01, degrees + 0.01])
        file["entry/sample/rotation_angle"].attrs["units"] = "rad"
    config = scan.config(ENGINE) | {"io": {"rfile": f"{scan.name}.ptyr", "picture": False}}
    del config["scans"][scan.name]["sample"]
    Path(f"{scan.name}.json").write_text(json.dumps(config))
    return f"{scan.name}.json"


def chain(names, *words, **options):
    return json.loads(ptyforge("batch", *names, "--chain", "--json", *words, **options).stdout)[
        "jobs"
    ]


def column(jobs, name):
    return [job.get(name) for job in jobs]


def shuffled(counts):
    return np.random.default_rng(0).permuted(counts, axis=2)


def test_bad_scans_stand_out_and_spoil_none_after_them():
    faults = {2: shuffled, 4: lambda counts: np.random.default_rng(0).binomial(counts, 1e-3)}
    names = [write_projection(i, 10 * i, faults.get(i, np.array)) for i in range(7)]
    Path("p05.h5").unlink()
    jobs = chain(names, status=3)
    assert column(jobs, "verdict") == ["good", "good", "outlier", "good", "weak", None, "good"]
    assert column(jobs, "probe_from") == [None, names[0], None, names[1], *[names[3]] * 3]
    from_file = reconstruct(names[6], {"scans.p06.illumination": "p03.ptyr"})
    assert_same_bits(read_result("p06.ptyr"), from_file)
    assert jobs[6]["misfit_to_noise"] == from_file.summary["quality"]["misfit_to_noise"]

    write_projection(5, 50)
    resumed = chain(names, "--resume")
    assert column(resumed, "skipped") == [True] * 5 + [False, True]
    assert resumed[5]["probe_from"] == names[3] and resumed[2]["verdict"] == "outlier"
    table = ptyforge("batch", *names, "--chain", "--resume").stdout.splitlines()
    assert table[3].split()[-3:] == [f"{jobs[2]['misfit_to_noise']:.3g}", "outlier", "p02.ptyr"]


def test_a_bad_first_scan_passes_nothing_on_and_ranks_take_runs_of_the_list():
    names = [write_projection(i, 10 * i, np.array if i else shuffled) for i in range(6)]
    jobs = chain(names, ranks=2)
    assert column(jobs, "probe_from") == [None, None, names[1], None, names[3], names[4]]
    assert column(jobs, "rank") == [0, 0, 0, 1, 1, 1] and jobs[0]["verdict"] == "outlier"


def test_a_scan_with_another_probe_gets_its_own_start():
    other = Scan(side=16, probe_modes=1, rng=np.random.default_rng(1)).probe
    names = [write_projection(i, 0, probe=other if i else None) for i in range(3)]
    write_start("p00_start.ptyr", probe=Scan(side=16, probe_modes=1).probe)
    write_start("p01_start.ptyr", probe=other)
    jobs = chain(names, "--set", "engines.e0.probe_update_start=40")  # which holds it
    assert column(jobs, "probe_from") == [None, None, names[1]]
    assert column(jobs, "verdict") == ["good"] * 3


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("series"), Path.cwd()
    os.chdir(folder)
    chain([write_projection(i, degrees) for i, degrees in enumerate(ANGLES)])
    os.chdir(before)
    return sorted(folder.glob("p??.ptyr"))


def stack(results, *words):
    log = ptyforge("stack", *results, *words, "-o", "series.nx").stderr
    with h5py.File("series.nx") as file:
        return file["entry/data/data"][()], file["entry/sample/rotation_angle"][()], log


def test_the_stack_projects_back_to_the_sample(series):
    phases, angles, log = stack(series)
    np.testing.assert_allclose(angles, ANGLES, atol=1e-9)
    assert "warning" not in log
    starts = np.min([read_result(path).positions.min(0) for path in series], 0)
    row, axis = np.rint(-starts / read_result(series[0]).pixel).astype(int)
    sinogram = np.pad(phases[:, row], ((0, 0), (64, 64)))
    ramp = abs(np.fft.fftfreq(sinogram.shape[1]))
    filtered = np.fft.ifft(np.fft.fft(sinogram) * ramp).real
    z, x = np.indices((41, 41)) - 20
    found = sum(
        np.interp(x * np.cos(angle) + z * np.sin(angle), np.arange(len(line)) - 64 - axis, line)
        for angle, line in zip(np.radians(angles), filtered, strict=True)
    ) * (np.pi / len(angles))
    truth = sum(rate * (np.hypot(x - a, z - b) < r) for at, a, b, r, rate in BALLS if at == 0)
    assert np.corrcoef(found.ravel(), truth.ravel())[0, 1] > 0.9
    for _, a, b, r, rate in BALLS[:2]:
        assert found[np.hypot(x - a, z - b) < r - 2].mean() == pytest.approx(rate, rel=0.05)


def test_a_projection_is_the_clean_export_and_nxtomo_loads_it(series):
    (phase,), _, _ = stack(series[3:4], "--air", ":,:4")
    ptyforge("export", series[3], "--air", ":,:4", "-o", "clean.tif")
    np.testing.assert_array_equal(phase, tifffile.imread("clean.tif", key=0))
    phases, _, _ = stack(series[:3])
    loaded = pytest.importorskip("nxtomo").NXtomo().load("series.nx", "entry", "as_numpy_array")
    detector = loaded.instrument.detector
    np.testing.assert_array_equal(detector.data, phases)
    np.testing.assert_allclose(
        loaded.sample.rotation_angle.to("degree").magnitude, ANGLES[:3], atol=1e-9
    )
    assert detector.x_pixel_size.to("m").magnitude == read_result(series[0]).pixel[1]
    assert loaded.energy.to("keV").magnitude == 8 and len(detector.image_key_control) == 3


def altered(result, name, origin=0.0, scale=1.0):
    """A copy whose lengths are all scaled, and then moved."""
    with h5py.File(shutil.copy(result, name), "r+") as file:
        (scan,) = file["content/obj"]
        for key in f"obj/{scan}/_origin", f"positions/{scan}":
            file["content"][key][...] = file["content"][key][()] * scale + origin
        for group in "obj", "probe":
            file[f"content/{group}/{scan}/_psize"][...] *= scale
    return name


def test_projections_far_apart_are_centred_and_other_pixels_resampled(series):
    Path("angles.txt").write_text("0\n1\n")
    (first, far), _, log = stack(
        [series[0], altered(series[0], "far.ptyr", 1e-3)], "--angles=angles.txt"
    )
    assert "centre on centre" in log and np.abs(first - far).max() < 1e-3
    (first, wide), _, _ = stack(
        [series[0], altered(series[0], "wide.ptyr", 0, 1.2)], "--angles=angles.txt"
    )
    assert wide.sum() == pytest.approx(1.2**2 * first.sum(), rel=0.01)


@pytest.mark.parametrize(
    "text, words",
    [
        ("-1.5\n30\n\n90.25", []),
        ("Series 7\r\n-1,5\r\n30\r\n90,25\r\n", []),
        ("-1.5, 30, 90.25\n", []),
        ("# scans\n101 -1.5\n102 30\n103 90.25\n", []),
        ("file,Angle\na.h5,-1.5\nb.h5,30\nc.h5,90.25\n", []),
        ("t;Theta (mrad)\n" + "".join(f"7;{np.radians(a) * 1e3}\n" for a in (-1.5, 30, 90.25)), []),
        ("a\tb\n-1.5\t4\n30\t2\n90.25\t1\n", ["--angle-key", "A"]),
    ],
)
@pytest.mark.sanitized
def test_angles_as_people_save_them(series, text, words):
    Path("angles.csv").write_text(text)
    np.testing.assert_allclose(
        stack(series[:3], "--angles", "angles.csv", *words)[1], [-1.5, 30, 90.25]
    )


@pytest.mark.parametrize(
    "header, angles", [("scan, angle (deg)", [0, 15, 30]), ("Angle, deg", [1, 2.15, 3.3])]
)
def test_the_header_says_what_a_comma_between_digits_is(series, header, angles):
    Path("angles.csv").write_text(f"{header}\n1,0\n2,15\n3,30\n")
    np.testing.assert_allclose(stack(series[:3], "--angles", "angles.csv")[1], angles)


def test_angles_from_an_array_and_a_doubtful_order(series):
    with h5py.File("angles.h5", "w") as file:
        file["exchange/theta"] = [5, 7]
    names = [shutil.copy(series[0], name) for name in ("scan_10.ptyr", "scan_2.ptyr")]
    _, angles, log = stack(names, "--angles", "angles.h5")
    assert list(angles) == [5, 7] and "warning: scan_10.ptyr comes before scan_2.ptyr" in log


@pytest.mark.parametrize(
    "text, words, status, message",
    [
        ("1\n2\n", ["--angles=a.txt"], 3, "2 angles, for 3 results"),
        ("1,0\n2,15\n3,30\n", ["--angles=a.txt"], 3, "may be decimal commas"),
        ("1 5\n3 2\n4 1\n", ["--angles=a.txt"], 3, "Set --angle-key"),
        ("1\n2\n3\n", ["--angles=a.txt", "-o", "a.txt"], 2, "a.txt"),
        ("1\n2\n3\n4\n", ["--angles=a.txt", "a.txt"], 3, "cannot read a.txt as HDF5"),
        ("1\n2\n3\n", ["--angles=a.txt", "--air=900:999,:"], 2, "900:999"),
        ("", ["--angle-key=entry/sample/phi"], 3, "entry/sample/phi"),
        ("", ["--angle-key=frames"], 3, "not one angle"),
    ],
)
def test_a_stack_that_is_refused_leaves_the_one_before(series, text, words, status, message):
    Path("a.txt").write_text(text)
    Path("series.nx").write_text("earlier")
    assert (
        message in ptyforge("stack", *series[:3], "-o", "series.nx", *words, status=status).stderr
    )
    assert Path("series.nx").read_text() == "earlier" and sorted(os.listdir()) == [
        "a.txt",
        "series.nx",
    ]


def test_the_template_goes_from_data_files_to_a_stack():
    for number in 9, 10:
        write_cxi(Scan(side=16, frames=12), f"scan{number}.cxi")
        with h5py.File(f"scan{number}.cxi", "r+") as file:
            file["entry_1/sample_1/rotation_angle"] = 5.0 * number
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    command = [ROOT / "templates/series.sh", "series.nx", "scan10.cxi", "scan9.cxi"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "verdict" in done.stdout, done.stderr
    with h5py.File("series.nx") as file:
        assert list(file["entry/data/rotation_angle"]) == [50, 45]
