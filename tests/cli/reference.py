"""The engines once more, plainly and in double precision, sharing nothing with the program."""

from types import SimpleNamespace

import numpy as np
from numpy.polynomial import Polynomial
from reference_steps import lsqml, sequential
from scipy import ndimage, special

DEFAULTS = {
    "probe_support": 0.7,
    "probe_fourier_support": None,
    "alpha": 1,
    "beta": 0.75,
    "fourier_power_bound": None,
    "fourier_relax_factor": 0.05,
    "update_object_first": True,
    "overlap_max_iterations": 10,
    "overlap_converge_factor": 0.05,
    "object_inertia": 1e-4,
    "probe_inertia": 1e-9,
    "obj_smooth_std": None,
    "clip_object": None,
    "probe_center_tol": None,
    "compute_log_likelihood": True,
    "ML_type": "gaussian",
    "background": False,
    "floating_intensities": False,
    "intensity_renormalization": 1,
    "reg_del2": False,
    "hold_probe_power": False,
    "reg_del2_amplitude": 0.01,
    "smooth_gradient": 0,
    "smooth_gradient_decay": 0,
    "scale_precond": False,
    "scale_probe_object": 1,
    "wavefield_precond": False,
    "wavefield_delta_object": 0.1,
    "wavefield_delta_probe": 0.1,
    "wavefield_damping": 0,
    "poly_line_coeffs": "quadratic",
    "object_norm_is_global": False,
}
OWN_DEFAULTS = {
    "LSQML": {
        "probe_support": None,
        "ML_type": "anscombe",
        "batches": 8,
        "step": 0.9,
        "step_half_life": 60,
        "momentum": 0.95,
        "wavefield_damping": 0.25,
    },
    "EPIE": {"probe_support": None, "beta": 1},
    "SDR": {"probe_support": None, "sigma": 1, "tau": 1, "beta_object": 0.9, "beta_probe": 0.1},
}
PIXELS, MODES, ALL = (-2, -1), (1, 2), slice(None)


def dot(a, b):
    return np.vdot(a, b).real


def blur(field, sigma):
    return ndimage.gaussian_filter(field, (0, sigma, sigma)) if sigma else field


def roughness(a, b):
    return sum(dot(np.diff(a, axis=axis), np.diff(b, axis=axis)) for axis in PIXELS)


def shifted(field, shift, mode):
    planes = field.reshape(-1, *field.shape[-2:])
    return np.reshape([ndimage.shift(plane, -shift, mode=mode) for plane in planes], field.shape)


class Reference:
    def __init__(self, scan):
        self.scan, self.mask, self.counts = scan, scan.mask, scan.counts * scan.mask
        self.probe, self.object = (
            scan.start_probe.astype(complex),
            scan.start_object.astype(complex),
        )
        self.waves, self.errors, self.background = None, [], np.zeros(scan.mask.shape)

    def run(self, config, orders):
        for _, given in sorted(config["engines"].items()):
            name = given["name"]
            self.o = SimpleNamespace(**{**DEFAULTS, **OWN_DEFAULTS.get(name, {}), **given})
            if name in ("EPIE", "SDR"):
                sequential(self, orders)
            else:
                {"ML": Reference.ml, "LSQML": lsqml}.get(name, Reference.projections)(self)
        self.errors = np.array(self.errors)
        return self

    def over_object(self, patches, frames):
        total, side = np.zeros((len(patches[0]), *self.object.shape[1:]), complex), self.scan.side
        for (y, x), patch in zip(self.scan.corners[frames], patches[frames], strict=True):
            total[:, y : y + side, x : x + side] += patch
        return total

    def object_sums(self, waves, frames=ALL):
        light = np.array([(abs(self.probe) ** 2).sum(0, keepdims=True)] * len(waves))
        numerator = (self.probe.conj()[:, None] * waves).sum(1)
        return self.over_object(numerator, frames), self.over_object(light, frames).real

    def probe_sums(self, waves, frames=ALL):
        patches, waves = self.scan.patches(self.object)[frames], waves[frames]
        return (patches.conj()[:, None] * waves).sum((0, 2)), (abs(patches) ** 2).sum((0, 1))

    def support(self, field):
        side = self.scan.side
        if self.o.probe_fourier_support:
            q = np.fft.fftfreq(side, 1 / side)
            kept = np.pi * (q[:, None] ** 2 + q**2) < self.o.probe_fourier_support * side**2
            field = np.fft.ifft2(kept * np.fft.fft2(field))
        n = np.arange(side) - (side - 1) / 2
        return field * (np.pi * (n[:, None] ** 2 + n**2) < (self.o.probe_support or 9) * side**2)

    def update_waves(self):
        o, scan, mask, counts = self.o, self.scan, self.mask, self.counts
        a, b, c = (-o.alpha, 1, 1 + o.alpha) if o.name == "DM" else (1 - 2 * o.beta, o.beta, 2)
        bound = o.fourier_power_bound
        if bound is None:
            bound = o.fourier_relax_factor**2 / 4 * counts.mean(PIXELS).max()
        product = scan.waves(self.probe, self.object)
        far = scan.forward(c * product + (1 - c) * self.waves)
        amplitude = np.sqrt(scan.read_out((abs(far) ** 2).sum(MODES)))
        excess = amplitude - np.sqrt(counts)
        error = (mask * excess**2).sum(PIXELS, keepdims=True) / mask.sum()
        gain = (np.sqrt(counts) + excess * np.sqrt(bound / error)) / (amplitude + 1e-10)
        gain = 1 + scan.spread(np.where(mask & (error > bound), gain - 1, 0))[:, None, None]
        change = b * scan.backward(gain * far) + a * product - (a + b) * self.waves
        self.waves = self.waves + change
        model = scan.read_out((abs(scan.forward(product)) ** 2).sum(MODES))
        photon = o.compute_log_likelihood * (mask * (model - counts) ** 2 / (counts + 1)).mean()
        self.errors.append([error.mean(), photon, (abs(change) ** 2).sum() / counts.size])

    def update_object(self):
        inertia = self.o.object_inertia * self.counts.mean()
        total, weight = self.object_sums(self.waves)
        self.object = (inertia * blur(self.object, self.o.obj_smooth_std) + total) / (
            inertia + weight
        )
        if self.o.clip_object:
            self.object *= np.clip(abs(self.object), *self.o.clip_object) / abs(self.object)

    def update_probe(self):
        inertia = self.o.probe_inertia * self.scan.frames * len(self.object)
        total, weight = self.probe_sums(self.waves)
        self.probe = self.support((inertia * self.probe + total) / (inertia + weight))

    def center(self):
        middle = ndimage.center_of_mass((abs(self.probe) ** 2).sum(0))
        shift = np.array(middle) - self.scan.side // 2
        if np.hypot(*shift) >= self.o.probe_center_tol:
            self.object = shifted(self.object, shift, "mirror")
            self.probe = shifted(self.probe, shift, "constant")
            self.waves = shifted(self.waves, shift, "constant")

    def projections(self):
        o, last = self.o, 0
        if self.waves is None:
            self.waves = self.scan.waves(self.probe, self.object)
        for t in range(o.numiter):
            self.update_waves()
            if t < o.probe_update_start:
                self.update_object()
            for turn in range(o.overlap_max_iterations * (t >= o.probe_update_start)):
                if turn or o.update_object_first:
                    self.update_object()
                self.update_probe()
                change, last = np.linalg.norm(self.probe - last), self.probe
                if change < o.overlap_converge_factor * np.linalg.norm(self.probe):
                    break
            if o.probe_center_tol is not None:
                self.center()

    def misfit(self, model):
        """Each frame's scale; then each pixel's cost, its slope and half its curvature."""
        kind, m, n, rho = self.o.ML_type, self.mask, self.counts, self.o.intensity_renormalization
        model, background = self.scan.read_out(model), self.background * self.o.background
        if kind == "anscombe":
            kind, model, n = "euclid", model + 3 / 8, n + 3 / 8
        w = rho * m / (1 / rho + n)
        above, below = {
            "gaussian": (w * model * (n - background), w * model**2),
            "poisson": (n, m * model),
            "euclid": (np.sqrt(model * n), m * model),
        }[kind]
        scale = above.sum(PIXELS, keepdims=True) / below.sum(PIXELS, keepdims=True)
        scale = scale ** (self.o.floating_intensities * (2 if kind == "euclid" else 1))
        u = scale * model + background
        if kind == "gaussian":
            return scale, w * (u - n) ** 2, 2 * w * (u - n), w
        if kind == "poisson":
            u = u + 1e-6
            cost = u - n * np.log(u) + special.gammaln(n + 1)
            return scale, m * cost, m * (1 - n / u), n / (2 * u**2)
        ratio = (n / u) ** 0.5
        return scale, m * (u**0.5 - n**0.5) ** 2, m * (1 - ratio), m * ratio / (4 * u)

    def step_length(self, far, misfit, d_object, d_probe, kappa):
        scan, (scale, _, slope, curvature) = self.scan, misfit
        x = scan.forward(scan.waves(self.probe, d_object) + scan.waves(d_probe, self.object))
        waves = [far, x, scan.forward(scan.waves(d_probe, d_object))]
        moments, terms = np.zeros((5, *self.counts.shape)), np.zeros(9)
        for i, j in np.ndindex(3, 3):
            moments[i + j] += scale * scan.read_out((waves[i] * waves[j].conj()).real.sum(MODES))
        for i in range(1, 5):
            terms[i] += (slope * moments[i]).sum()
            for j in range(1, 5):
                terms[i + j] += (curvature * moments[i] * moments[j]).sum()
        terms[1] += 4 * kappa * roughness(self.object, d_object)
        terms[2] += 2 * kappa * roughness(d_object, d_object)
        unit = abs(terms[1] / terms[2])
        cost = Polynomial(
            (terms * unit ** np.arange(9))[: 9 if self.o.poly_line_coeffs == "all" else 3]
        )
        roots = cost.trim().deriv().roots()
        return unit * min(roots[abs(roots.imag) < 1e-9].real, key=cost)

    def ml(self):
        o, scan, self.waves = self.o, self.scan, None
        kappa = o.reg_del2 * o.reg_del2_amplitude * o.intensity_renormalization
        kappa *= self.counts.size * self.counts.sum() / (8 * self.object.size**2)
        sigma, s, last, d_object, d_probe = o.smooth_gradient, o.scale_probe_object, None, 0, 0
        for t in range(o.numiter):
            far = scan.forward(scan.waves(self.probe, self.object))
            misfit = scale, cost, slope, curvature = self.misfit((abs(far) ** 2).sum(MODES))
            self.errors.append([0, cost.mean(), 0])
            residual = scan.backward(scan.spread(scale * slope)[:, None, None] * far)
            g_object, object_light = self.object_sums(residual)
            g_probe, probe_light = self.probe_sums(residual)
            g_object -= 2 * kappa * ndimage.laplace(self.object[0])
            if o.hold_probe_power:
                g_probe -= dot(self.probe, g_probe) / dot(self.probe, self.probe) * self.probe
            g_probe = self.support(g_probe) * (t >= o.probe_update_start)
            object_light += o.wavefield_damping * object_light.max()
            probe_light += o.wavefield_damping * probe_light.max()
            t_object = (object_light + o.wavefield_delta_object) ** (-0.5 * o.wavefield_precond)
            t_probe = (probe_light + o.wavefield_delta_probe) ** (-0.5 * o.wavefield_precond)
            sigma *= 1 - o.smooth_gradient_decay
            g_object, g_probe = blur(t_object * g_object, sigma), t_probe * g_probe
            if o.scale_precond and t >= o.probe_update_start:
                balanced = o.scale_probe_object * dot(g_object, g_object) / dot(g_probe, g_probe)
                s = balanced if t == o.probe_update_start else s**0.9 * balanced**0.1
            beta = 0
            if last:
                beta = dot(g_object, g_object - last[0]) + s * dot(g_probe, g_probe - last[1])
                beta = max(0, beta / (dot(last[0], last[0]) + s * dot(last[1], last[1])))
            last = g_object, g_probe
            d_object = beta * d_object - blur(t_object * g_object, sigma)
            d_probe = beta * d_probe - s * t_probe * g_probe
            length = self.step_length(far, misfit, d_object, d_probe, kappa)
            self.object, self.probe = self.object + length * d_object, self.probe + length * d_probe
            if o.background:  # half of Newton's step, for each pixel by itself
                step = slope.sum(0) / np.maximum(2 * curvature.sum(0), 1e-30)
                self.background = np.maximum(self.background - step / 2, 0)


def reference(scan, config, orders=None):
    return Reference(scan).run(config, orders)
