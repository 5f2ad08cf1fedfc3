"""Validation, and the parameter reference."""

import copy
import json
from pathlib import Path

import h5py
import pytest
from program import ROOT, assert_same_bits, ptyforge, read_result, reconstruct, refusal

pytestmark = pytest.mark.sanitized

TINY = {
    "device": {"type": "cpu"},
    "scans": {
        "s": {"name": "Full", "data": {"name": "MoonFlowerScan", "shape": 16, "num_frames": 9}}
    },
    "engines": {"e": {"name": "DM", "numiter": 2}},
}


def test_all_faults_come_at_once_before_any_data_is_read():
    config = copy.deepcopy(TINY)
    config["scans"]["s"]["data"] = {"name": "PtydScan", "source": "gone.ptyd", "rebin": 40}
    config["scans"]["s"]["propagation"] = "farfeild"
    config["engines"]["e"] = {"name": "DM", "numitter": 5, "alpha": -1, "numiter": 2.5, "beta": 1}
    config["io"] = {"autosave": {"active": 1}}
    lines = refusal(config).splitlines()
    assert lines[0] == "error: the config has 7 faults:"
    assert sorted(line.strip() for line in lines[1:]) == [
        "engines.e.alpha: found -1; allowed: a number of at least 0",
        "engines.e.beta: unknown key, set to 1; it belongs to RAAR, EPIE",
        "engines.e.numiter: found 2.5; allowed: an integer from 1 to 1000000000",
        'engines.e.numitter: unknown key, set to 5; did you mean "numiter"?',
        "io.autosave.active: found 1; allowed: true or false",
        "scans.s.data.rebin: found 40; allowed: an integer from 1 to 32",
        'scans.s.propagation: found "farfeild"; allowed: one of "farfield", "nearfield"; '
        'did you mean "farfield"?',
    ]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("scans", {}, "scans: found 0 blocks"),
        ("scans.s", 3, "scans.s: found 3; allowed: a tree of keys"),
        ("scans.s.data", None, "scans.s.data: found no such key"),
        ("engines.e", {"numiter": 3}, "engines.e.name: found no such key"),
        ("engines.e.name", "DN", 'did you mean "DM"?'),
        ("engines.e.name", 7, "engines.e.name: found 7"),
        ("engines.e.numiter", "3", 'found "3"; allowed: an integer'),
        ("engines.e.clip_object", [2, 1], "the least modulus must come first"),
        ("engines.e.clip_object", 1, "allowed: two numbers"),
        ("scans.s.data.rebin", 3, "a divisor of the shape, 16"),
        ("scans.s.data.orientation", [1, 0, 0], "a list of 3 booleans"),
        ("scans.s.illumination", {"model": "recon"}, "illumination.recon.rfile: found no such key"),
        ("scans.s.illumination", "probe.npy", 'found "probe.npy"'),
        ("scans.s.illumination.diversity.noise", [1, 2, 3], "allowed: 2 or 4"),
        ("scans.s.data", {"name": "Hdf5Loader"}, "data.intensities: found no such key"),
        ("scans.s.data", {"name": "PtydScan"}, "found no file to read"),
        ("io.rfile", "%(runn)s.ptyr", 'io.rfile: found "%(runn)s.ptyr"'),
        ("io.rfile", "%(run)n%s%s", "must be followed by a conversion"),
        ("device.type", "gpu", 'found "gpu"; allowed: "auto"'),
        ("device.memory_limit", "8 gigs", "a number of bytes"),
        ("frames_per_block", 0, 'at least 1, or "auto"'),
        ("verbose_level", 9, "from 0 to 5"),
    ],
)
def test_fault(key, value, message):
    assert message in refusal(TINY, {key: value})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("data_type", "double"),
        ("io.rformat", "fullflat"),
        ("engines.e", {"name": "WASP_cupy", "alpha": 1, "own_key": 2}),
        ("scans.s.name", "Bragg3dModel"),
        ("scans.s.resolution", 1e-8),
        ("scans.s.tags", ["empty"]),
        ("scans.s.coherence.energies", [1, 1.1]),
        ("scans.s.sample", "flower"),
        ("scans.s.data", {"name": "NanomaxContrast", "path": "/data"}),
    ],
)
def test_what_is_not_built_is_refused_in_those_words(key, value):
    message = refusal(TINY, {key: value})
    assert "has 1 fault" in message and key in message
    assert "is valid in PtyPy but not built here" in message


def test_keys_without_effect_draw_a_notice_unless_they_ask_for_nothing():
    asking = {"io.autoplot.active": True, "engines.e.fft_lib": "cuda", "scans.s.ffttype": "scipy"}
    idle = {"io.interaction.active": False, "dry_run": False, "scans.s.sample.process": None}
    log = reconstruct(TINY, asking, idle, {"scans.s.data.save": None, "scans.s.resample": 1}).log
    noticed = {line.split()[0] for line in log.splitlines() if "has no effect here" in line}
    assert noticed == {"io.autoplot", "engines.e.fft_lib", "scans.s.ffttype"}


@pytest.mark.parametrize(
    ("settings", "is_idle"),
    [
        ({}, True),
        ({"scans.s.subpixel_shift": "auto"}, False),
        ({"scans.s.subpixel": True}, False),
        ({"engines.e.position_refinement.method": "Gradient"}, False),
        ({"engines.e.position_refinement": True}, True),
        ({"engines": None}, False),
        ({"engines": None, "recipe.positions": False}, True),
    ],
    ids=str,
)
def test_subpixel_shift_draws_a_notice_if_all_frames_stay_on_whole_pixels(settings, is_idle):
    log = refusal(TINY, {"scans.s.subpixel_shift": "probe"}, settings, command="check", status=0)
    assert ("scans.s.subpixel_shift has no effect here" in log) == is_idle


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  "run": "a"\n  "seed": 1\n}', "line 3, column 3"),
        ('{\r\n"run": "é", "seed": 1,\r\n}', "line 2, column 22: a comma must not"),
        ('{"tags": [1, 2,]}', "column 15: a comma must not"),
        ("{'run': 1}", "column 2: strings need double quotes"),
        ('{"run": None}', "write true, false and null"),
        ('{\n// note\n"run": 1}', "line 2, column 1: JSON has no comments"),
        ('{"seed": NaN}', "only finite numbers"),
        ('{"run": 1} x', "column 12"),
        ('{"run": ', "ends too soon"),
        ("", "ends too soon"),
        ("[1]", "a config is a tree of keys"),
        ('{"seed": 1e999}', "found a number that is too large"),
        ('{"seed": 1, "seed": 2}', "seed: duplicate key, set to 1 and then to 2"),
        ('{"engines": {"a": {"name": "DM"}, "a": {}}}', "engines.a: duplicate key"),
        ('{"parameter_tree": {}, "run": 1}', "run: unknown or duplicate key"),
        ('{"a":' * 99 + "1" + "}" * 99, "nested more than"),
    ],
)
def test_broken_text(text, message):
    Path("bad.json").write_bytes(text.encode())
    assert message in refusal("bad.json")


def test_other_files_are_named_for_what_they_are():
    Path("wide.json").write_text("{}", encoding="utf-16")
    assert "UTF-16" in refusal("wide.json")
    assert "cannot read gone.json: No such file" in refusal("gone.json")


def test_spellings_that_people_use_mean_the_same():
    expected = reconstruct(TINY)
    text = json.dumps({"base_file": None, "parameter_tree": TINY}, indent=1)
    for old, new in [("16", "16.0"), ("DM", "dm_PyCUDA_streams"), ("Full", "blockgradFULL")]:
        text = text.replace(old, new)
    Path("saved.json").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    others = {"scans.s.illumination": {}, "frames_per_block": "Auto", "engines.e.alpha": None}
    assert_same_bits(reconstruct("saved.json", others), expected)


def test_engines_run_in_the_order_of_their_labels_as_text():
    engines = {"e2": {"name": "ML", "numiter": 1}, "e10": {"name": "RAAR_cupy", "numiter": 2}}
    Path("job.json").write_text(json.dumps({**TINY, "engines": engines}))
    ptyforge("run", "job.json")
    written = sorted(path.name for path in Path("recons/job").glob("*.ptyr"))
    assert written == ["job_ML_0003.ptyr", "job_RAAR_cupy_0002.ptyr"]


def test_a_result_holds_a_config_that_repeats_it():
    first = reconstruct(
        TINY, {"engines.e.probe_support": None, "scans.s.coherence.num_probe_modes": 2}
    )
    Path("out.ptyr").rename("first.ptyr")
    with h5py.File("first.ptyr") as file:
        resolved = json.loads(file["ptyforge/config"][()])
    assert resolved["engines"]["e"]["object_inertia"] == 1e-4
    assert_same_bits(reconstruct(resolved), first)
    based = {"base_file": "first.ptyr", "parameter_tree": {"device": {"type": "cpu"}}}
    assert_same_bits(reconstruct(based), read_result("first.ptyr"))


def test_the_reference_page_is_current():
    assert ptyforge("params", "--markdown").stdout == (ROOT / "docs/parameters.md").read_text()


def test_help_for_one_key():
    assert "default: 0.7" in ptyforge("params", "engines.mine.probe_support").stdout
    assert "engines.*.alpha, for DM" in ptyforge("params", "alpha").stdout
    assert 'did you mean "engines.*.alpha"' in ptyforge("params", "alfa", status=2).stderr


def test_the_schema_agrees_with_the_validator():
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(ptyforge("params", "--schema").stdout)
    validator = jsonschema.validators.validator_for(schema)(schema)
    validator.check_schema(schema)
    for path in [*ROOT.glob("tests/data/parity/*/config.json"), *ROOT.glob("templates/*.json")]:
        validator.validate(json.loads(path.read_text()))
    with pytest.raises(jsonschema.ValidationError):
        validator.validate({**TINY, "seed": 1.5})
