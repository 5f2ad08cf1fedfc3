"""Chunks that span frames and virtual datasets give the right frames, at an ordinary speed."""

import resource
import shutil

import h5py
import numpy as np
import pytest
from beamline import prepare
from program import ptyforge, write_config
from test_formats import GEOMETRY, auto


def raster_of(path, count, **keys):
    raster = {"steps": 1e-8, "count": count}
    return auto(path, positions={"raster": raster}, **GEOMETRY, **keys)


def put_behind_a_virtual_dataset(shape):
    layout = h5py.VirtualLayout(shape, "u2")
    layout[...] = h5py.VirtualSource("frames.h5", "data", shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "chunks", [(35, 4, 4), (8, 5, 19), (1, 3, 21, 7), (2, 1, 4, 4), (3, 4, 6, 5), (5, 7, 21, 19)]
)
@pytest.mark.parametrize("kind", ["<u2", ">u2"])
def test_any_chunks_give_the_same_window(chunks, kind):
    frames = np.random.default_rng(0).integers(50, 90, (35, 21, 19))
    shape = (5, 7, 21, 19) if len(chunks) == 4 else frames.shape
    with h5py.File("frames.h5", "w") as file:
        file.create_dataset("data", shape, kind, frames, chunks=chunks, compression="gzip")
    put_behind_a_virtual_dataset(shape)
    order = np.random.default_rng(1).permutation(35).tolist()
    keys = {"shape": 10, "center": [14, 11], "frameorder": {"indices": order}}
    for path in ("frames.h5", "virtual.h5"):
        found = prepare(raster_of(path, [5, 7], **keys), env={"OMP_NUM_THREADS": "3"})
        np.testing.assert_array_equal(found.counts, frames[order, 9:19, 6:16])


def cpu_seconds(path):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    ptyforge("check", write_config(raster_of(path, [20, 20])), env={"OMP_NUM_THREADS": "1"})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def test_chunks_that_span_frames_are_decoded_once():
    frames = np.random.default_rng(0).poisson(5, (400, 128, 128)).astype("u2")
    put_behind_a_virtual_dataset(frames.shape)
    layouts = [(1, 128, 128), (100, 128, 128), (400, 4, 4)]
    for index, chunks in enumerate(layouts):
        with h5py.File(f"layout{index}.h5", "w") as file:
            file.create_dataset("data", data=frames, chunks=chunks, compression=1)
    seconds = {}
    # The cases take turns, so that a busy spell of the machine does not spoil all runs of one.
    for index, chunks in 5 * list(enumerate(layouts)):
        shutil.copy(f"layout{index}.h5", "frames.h5")
        for path in "frames.h5", "virtual.h5":
            seconds[chunks, path] = min(seconds.get((chunks, path), np.inf), cpu_seconds(path))
    assert max(seconds.values()) < 1.5 * seconds[(1, 128, 128), "frames.h5"], seconds


@pytest.mark.sanitized
@pytest.mark.parametrize("chunks", [None, (1, 4, 4), (5, 3, 8)])
def test_virtual_mappings_of_any_form(chunks):
    shape = (12, 8, 8)
    with h5py.File("frames.h5", "w") as file:
        for seed, name in enumerate("ab"):
            values = np.random.default_rng(seed).integers(50, 90, shape)
            file.create_dataset(name, shape, "u2", values, chunks=chunks)
        file["flat"] = np.arange(64, dtype="f4")
    a, b = (h5py.VirtualSource("frames.h5", name, shape) for name in "ab")
    layout = h5py.VirtualLayout((3, 4, 8, 8), "i4")
    layout[...] = a  # reshaped, and then partly overlaid
    layout[0, ::2] = b[3:9:3]
    layout[1, :, ::2, 1::2] = b[:4, 4:, :4]
    layout[2, 0] = h5py.VirtualSource("frames.h5", "flat", (64,))
    layout[2, 1:3, 2:6, :4] = b[7:9, :2]
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    with h5py.File("frames.h5") as file:
        expected, other = file["a"][()].reshape(3, 4, 8, 8), file["b"][()]
    expected[0, ::2], expected[1, :, ::2, 1::2] = other[3:9:3], other[:4, 4:, :4]
    expected[2, 0] = np.arange(64).reshape(8, 8)
    expected[2, 1:3, 2:6, :4] = other[7:9, :2].reshape(2, 4, 4)
    found = prepare(raster_of("virtual.h5", [3, 4], shape=6))
    np.testing.assert_array_equal(found.counts, expected.reshape(shape)[:, 1:7, 1:7])


def random_selection(rng, shape, size):
    """Returns a dataspace with that many values selected, and a mask of them."""
    mask, space = np.zeros(shape, bool), h5py.h5s.create_simple(shape)
    space.select_none()
    while mask.sum() < size:
        block = rng.integers(1, np.array(shape) + 1)
        stride = block + rng.integers(0, 3, len(shape))
        start = rng.integers(0, shape - block + 1)
        count = (shape - start - block) // stride + 1
        steps = [np.arange(n * b) for n, b in zip(count, block, strict=True)]
        indices = [
            first + i // b * step + i % b
            for first, i, b, step in zip(start, steps, block, stride, strict=True)
        ]
        wider = mask.copy()
        wider[np.ix_(*indices)] = True
        if wider.sum() > size:  # A single value always fits.
            start = rng.permutation(np.argwhere(~mask))[0]
            count = stride = block = np.ones_like(start)
            mask[tuple(start)] = True
        else:
            mask = wider
        space.select_hyperslab(*map(tuple, (start, count, stride, block)), h5py.h5s.SELECT_OR)
    return space, mask


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", range(6))
def test_irregular_mappings_between_any_ranks(seed):
    rng = np.random.default_rng(seed)
    shapes = [(384,), (16, 24), (4, 12, 8), (2, 3, 8, 8), (6, 8, 8)]
    shapes = [*(shapes[i] for i in rng.integers(0, len(shapes), 2)), (6, 8, 8)]
    values = rng.permutation(384).reshape(shapes[0]).astype("u2") + 1000
    with h5py.File("virtual.h5", "w") as file:
        file["first"] = values
        for source, name, shape in (
            (b"first", b"second", shapes[1]),
            (b"second", b"data", shapes[2]),
        ):
            whole, creation = (
                h5py.h5s.create_simple(shape),
                h5py.h5p.create(h5py.h5p.DATASET_CREATE),
            )
            creation.set_virtual(whole, b".", source, h5py.h5s.create_simple(values.shape))
            mapped = values.reshape(shape).copy()
            for size in (192, 96, 24):
                in_virtual, filled = random_selection(rng, shape, size)
                in_source, taken = random_selection(rng, values.shape, size)
                creation.set_virtual(in_virtual, b".", source, in_source)
                mapped[filled] = values[taken]
            h5py.h5d.create(file.id, name, h5py.h5t.NATIVE_UINT16, whole, creation)
            values = mapped
    for side, window in ((8, slice(0, 8)), (6, slice(1, 7))):
        config = raster_of("virtual.h5", [2, 3], shape=side, center=[4, 4])
        np.testing.assert_array_equal(prepare(config).counts, values[:, window, window])
