"""Scans whose object comes back from a flat start, at positions between the pixels."""

import h5py
import numpy as np
from likeness import object_error
from scan import Scan, write_start
from scipy.ndimage import gaussian_filter

FINE = 4  # the object is drawn on a grid this much finer, and each frame samples that
PAD = 12


class Textured(Scan):
    """A jittered raster. `fractions` are the quarters of a pixel that positions may be off by."""

    def __init__(self, fractions=(0,), near=False, modes=1, photons=3000, seed=1, count=10):
        super().__init__(48, count**2, modes, near=near, rng=np.random.default_rng(seed))
        rng, side = self.rng, self.side
        whole = 5 * np.array(list(np.ndindex(count, count))) + rng.integers(0, 4, (self.frames, 2))
        fine = FINE * whole + rng.choice(fractions, whole.shape)
        fine[0] = FINE * whole[0]  # the grid is anchored there
        self.places = fine / FINE
        self.corners = np.floor(self.places + 0.5).astype(int)
        shape = FINE * (self.corners.max(0) + side + 2 * PAD)
        layers = gaussian_filter(rng.normal(size=(2, *shape)), (0, 1.3 * FINE, 1.3 * FINE))
        drawn = np.exp(np.tensordot([0.08, 0.5j], layers / layers.std(), 1))
        self.patches_seen = np.array(
            [drawn[y::FINE, x::FINE][PAD : PAD + side, PAD : PAD + side] for y, x in fine]
        )
        first, last = self.corners.min(0) + PAD, self.corners.max(0) + PAD + side
        self.object = drawn[::FINE, ::FINE][None, first[0] : last[0], first[1] : last[1]]
        self.speckle = np.exp(0.8j * self.texture((1, side, side), 1.5)[0])
        self.probe = self.lighting(1, photons)
        self.start_probe = self.lighting(1.1, photons)
        self.mean = (abs(self.forward(self.probe * self.patches_seen[:, None])) ** 2).sum(1)
        self.counts = rng.poisson(self.mean).astype(float)
        self.store()

    def lighting(self, size, photons):
        """A defocused disc; in the near field a speckle that does not vanish at the edge."""
        y, x = (np.mgrid[: self.side, : self.side] - self.side // 2) / (11 * size)
        disc = np.exp(-((y**2 + x**2) ** 3) + 5j * (y**2 + x**2))
        shapes = [1, 0.8 * y, 0.5 * x][: self.probe_modes]
        modes = np.array([(self.speckle**size if self.near else disc) * by for by in shapes])
        return modes * self.side * np.sqrt(photons) / np.linalg.norm(modes)

    def store(self, places=None):
        """`places` are what the file claims, in pixels."""
        self.write()
        with h5py.File(self.path, "a") as file:
            file["y"][:], file["x"][:] = (self.places if places is None else places).T * self.pixel
        write_start(self.start_path, probe=self.start_probe)

    def job(self, *engines, **keys):
        """From a flat object; with no engines, by the default recipe."""
        config = {"device": {"type": "cpu"}, "scans": {"scan": {**self.block(), **keys}}}
        config["scans"]["scan"]["sample"] = keys.get("sample", {})
        if engines:
            config["engines"] = {f"e{i}": engine for i, engine in enumerate(engines)}
        return config

    def error_of(self, result):
        return object_error(result.object[0], self.object[0], np.ptp(self.corners, axis=0))

    def misplacement(self, result):
        """The rms distance along an axis from the true positions, in pixels."""
        off = result.positions / self.pixel - self.places
        return np.sqrt(np.mean((off - off.mean(0)) ** 2))
