"""What goes into a job, and what comes out."""

import copy
import json
import logging
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import program
import ptyforge
import pytest
from checks import ENDLESS, assert_same
from scan import Scan


def written():
    return sorted(str(path) for path in Path().rglob("*.ptyr") if "start" not in path.name)


def test_a_tree_gives_the_programs_bits(config):
    expected = program.reconstruct(config)
    expected.pixel_size = expected.pixel
    result = ptyforge.reconstruct(config)
    assert_same(result, expected)
    assert result.probe.shape == (2, 16, 16) and result.errors.shape == (6, 3)
    assert result.object.flags.owndata and result.object.flags.writeable
    assert "probe (2, 16, 16)" in repr(result)


def test_the_version_is_the_programs():
    assert program.ptyforge("--version").stdout.split() == ["ptyforge", ptyforge.__version__]


@pytest.mark.parametrize("kind", [str, Path])
def test_a_file_runs_as_in_the_program(kind, config):
    result = ptyforge.reconstruct(kind(program.write_config(config, "größe.json")))
    assert written() == [f"recons/größe/größe_{end}.ptyr" for end in ("DM_0003", "ML_0006")]
    assert_same(ptyforge.load(written()[-1]), result)


def test_a_tree_writes_a_result_only_where_it_is_asked_to(config):
    ptyforge.reconstruct(config)
    ptyforge.reconstruct(config, overrides={"io": {"picture": False}})
    assert written() == []
    ptyforge.reconstruct({"parameter_tree": {**config, "io": {"rfile": "a.ptyr"}}})
    ptyforge.reconstruct(config, overrides={"io.rfile": Path("b.ptyr")})
    ptyforge.reconstruct(config, overrides={"io": {"rfile": "c.ptyr"}})
    ptyforge.reconstruct({**config, "io": {"rfile": "unused.ptyr"}}, output=Path("d.ptyr"))
    assert written() == ["a.ptyr", "b.ptyr", "c.ptyr", "d.ptyr"]


def test_numpy_values_paths_and_tuples_are_taken(config):
    expected = ptyforge.reconstruct(config)
    data = config["scans"]["scan"]["data"]
    data.update(energy=np.float32(8), distance=np.longdouble(1), psize=np.full(2, data["psize"]))
    data.update(shape=(np.uint8(16), np.array(16)), keep_bad_frames=np.False_)
    data["mask"].update(file=Path(data["mask"]["file"]), key=np.str_("mask"))
    assert_same(ptyforge.reconstruct(config), expected)


def test_overrides_act_and_leave_the_tree_alone(config):
    before = copy.deepcopy(config)
    overrides = {"engines.e1.numiter": np.int64(1), "run": "007", "io.rfile": "%(run)s.ptyr"}
    assert len(ptyforge.reconstruct(config, overrides=overrides).errors) == 4
    assert written() == ["007.ptyr"] and config == before


def test_the_device_wins_over_the_configs(config):
    config["device"]["type"] = "cuda:63"
    with pytest.raises(ptyforge.ResourceError):
        ptyforge.reconstruct(config)
    assert len(ptyforge.reconstruct(config, device="cpu").errors) == 6


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", "BHILbhilefdg")
def test_frames_of_any_type_act_as_the_file_does(code, order, scan, config, in_memory):
    frames = np.minimum(in_memory["frames"], 126)
    scan.write(frames)
    found = ptyforge.reconstruct(**{**in_memory, "frames": frames.astype(order + code)})
    assert_same(found, ptyforge.reconstruct(config))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array[::-1].copy()[::-1],
        lambda array: array.astype(">f8"),
        unaligned,
        np.ndarray.tolist,
    ],
)
def test_arrays_of_any_layout_are_taken(arrange, config, in_memory):
    arrays = [arrange(in_memory[name]) for name in ("frames", "positions", "mask")]
    assert_same(ptyforge.reconstruct(in_memory["config"], *arrays), ptyforge.reconstruct(config))


def test_a_raster_may_keep_its_two_axes(config, in_memory):
    in_memory["frames"] = in_memory["frames"].reshape(3, 4, 16, 16)
    in_memory["positions"] = in_memory["positions"].reshape(3, 4, 2)
    assert_same(ptyforge.reconstruct(**in_memory), ptyforge.reconstruct(config))


def test_a_mask_is_valid_where_it_is_not_zero(config, in_memory):
    expected = ptyforge.reconstruct(config)
    mask = in_memory.pop("mask")
    assert not np.array_equal(ptyforge.reconstruct(**in_memory).object, expected.object)
    for valid in (256, 0.5, np.int8(-128)):
        assert_same(ptyforge.reconstruct(**in_memory, mask=mask * valid), expected)
    frames = in_memory["frames"].astype("u2")
    in_memory["frames"] = np.ma.array(frames, mask=np.broadcast_to(~mask, frames.shape))
    assert_same(ptyforge.reconstruct(**in_memory), expected)


def test_plain_frames_are_not_copied(in_memory):
    frames = np.tile(in_memory["frames"], (100, 1, 1))
    np.save("frames.npy", frames)
    in_memory["frames"] = np.load("frames.npy", mmap_mode="r")
    in_memory["positions"] = np.tile(in_memory["positions"], (100, 1))
    tracemalloc.start()
    ptyforge.reconstruct(**in_memory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 8


def test_arrays_find_the_only_scan(config, in_memory):
    tree = in_memory.pop("config")
    tree["scans"] = {"star": tree["scans"]["scan"]}
    Path("job.json").write_text(json.dumps({"parameter_tree": tree}), "utf-8-sig")
    expected = ptyforge.reconstruct(config)
    assert_same(ptyforge.reconstruct(tree, **in_memory), expected)
    assert_same(ptyforge.reconstruct("job.json", **in_memory), expected)
    overrides = {"scans.star": tree.pop("scans")["star"]}
    assert_same(ptyforge.reconstruct(tree, **in_memory, overrides=overrides), expected)


def test_one_of_several_scans_is_chosen_by_its_label(config, in_memory):
    other = {"other": Scan(side=24, frames=9, name="other").block()}
    config["scans"] |= other
    in_memory["config"]["scans"] |= other
    assert ptyforge.reconstruct(config).probe.shape == (2, 24, 24)
    found = ptyforge.reconstruct(**in_memory, scan="scan")
    assert_same(found, ptyforge.reconstruct(config, scan="scan"))
    with pytest.raises(ptyforge.ConfigError, match="'other', 'scan'"):
        ptyforge.reconstruct(**in_memory)
    with pytest.raises(ptyforge.ConfigError, match='label "third"'):
        ptyforge.reconstruct(config, scan="third", overrides=ENDLESS, progress=pytest.fail)


@pytest.mark.parametrize(
    "change, kind, message",
    [
        ({"config": "missing.json"}, ptyforge.ConfigError, "missing.json"),
        ({"config": "job\0.json"}, ptyforge.ConfigError, "null character"),
        ({"config": {"scans": {"a": {"data": {"energy": np.nan}}}}}, ValueError, "a.data.energy"),
        ({"config": 3}, TypeError, "int"),
        ({"overrides": {"engines.e0.numitr": 3}}, ptyforge.ConfigError, "numiter"),
        ({"overrides": {"seed": np.ones(2, complex)}}, ptyforge.ConfigError, "seed: .* complex"),
        ({"overrides": {"scans.scan.sample": "none.ptyr"}}, ptyforge.DataError, "none.ptyr"),
        ({"overrides": {"device.memory_limit": 1000}}, ptyforge.ResourceError, "memory"),
        ({"output": "scan.h5/out.ptyr"}, ptyforge.ResourceError, "scan.h5"),
        ({"device": "tpu"}, ptyforge.ConfigError, "device.type"),
        ({"device": 0}, ptyforge.ConfigError, "device.type"),
        ({"scan": 1}, TypeError, "int"),
        ({"positions": None}, ptyforge.ConfigError, "together"),
        ({"frames": None}, ptyforge.ConfigError, "together"),
        ({"frames": np.ones((16, 16))}, ptyforge.DataError, r"frames has the shape \(16, 16\)"),
        ({"frames": np.ones((12, 0, 16))}, ptyforge.DataError, "frames has the shape"),
        ({"frames": np.ones((12, 16, 16), complex)}, ptyforge.DataError, "complex128"),
        ({"positions": np.ones((2, 12))}, ptyforge.DataError, r"need \(12, 2\)"),
        ({"positions": np.full((12, 2), np.nan)}, ptyforge.DataError, "position"),
        ({"mask": np.ones((16, 15))}, ptyforge.DataError, r"a frame has \(16, 16\)"),
    ],
)
def test_a_fault_is_an_exception(change, kind, message, in_memory, capfd):
    with pytest.raises(kind, match=message):
        ptyforge.reconstruct(**{**in_memory, **change})
    assert capfd.readouterr() == ("", "")


def test_an_exception_has_the_programs_status_and_message(config):
    config["scans"]["scan"]["data"]["intensities"]["key"] = "frame"
    with pytest.raises(ptyforge.Error) as caught:
        ptyforge.reconstruct(config)
    assert program.refusal(config, status=caught.value.status) == f"error: {caught.value}\n"


def test_divergence_carries_the_last_finite_state_even_through_a_pickle(scan):
    with pytest.raises(ptyforge.DivergedError, match="not finite") as caught:
        ptyforge.reconstruct(scan.config({"name": "DM"}, {"name": "RAAR", "beta": 1e30}))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.status == 5 and str(error) == str(caught.value)
    assert_same(error.result, ptyforge.reconstruct(scan.config({"name": "DM"})))


def test_messages_go_to_logging(config, caplog, capfd):
    caplog.set_level(logging.DEBUG, "ptyforge")
    del config["scans"]["scan"]["data"]["energy"]
    ptyforge.reconstruct(config, output="100%s.ptyr")
    assert ("ptyforge", logging.INFO, "wrote 100%s.ptyr") in caplog.record_tuples
    warnings = [text for _, level, text in caplog.record_tuples if level == logging.WARNING]
    assert any("energy" in text for text in warnings)
    assert capfd.readouterr() == ("", "")


def test_a_stopped_run_can_be_resumed(config):
    def stop(progress):
        if progress.iterations == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ptyforge.reconstruct(config, output="out.ptyr", progress=stop)
    seen = []
    found = ptyforge.reconstruct(config, output="out.ptyr", resume=True, progress=seen.append)
    assert seen[0].iterations == 3
    assert_same(found, ptyforge.reconstruct(config))
