"""How far an object is from the truth, but for what ptychography cannot determine."""

from typing import Any

import numpy as np

Array = Any
RIM = 16  # pixels about the compared box, that a shift may bring into it


def middle(array: Array, shape: list[int]) -> Array:
    top, left = ((have - want) // 2 for have, want in zip(array.shape, shape, strict=True))
    return array[top : top + shape[0], left : left + shape[1]]


def whole_shift(found: Array, truth: Array) -> Array:
    """By the steps of phase from pixel to pixel, which neither a ramp nor a factor hides."""

    def steps(image: Array) -> Array:
        down = np.angle(image[1:, 1:] / image[:-1, 1:])
        both = down + 1j * np.angle(image[1:, 1:] / image[1:, :-1])
        return np.fft.fft2(both - both.mean())

    part = [min(length, 200) for length in truth.shape]
    match = np.fft.ifft2(steps(middle(found, part)) * steps(middle(truth, part)).conj()).real
    peak, shape = np.unravel_index(match.argmax(), match.shape), np.array(match.shape)
    return (peak + shape // 2) % shape - shape // 2


def object_error(found: Array, truth: Array, span: list[int]) -> float:
    """The relative rms error over the middle 70 % of the positions' span, in pixels, after fitting
    a shift, a phase ramp and a complex factor. Both arrays have that span at their centre."""
    shape = [int(0.7 * length) for length in span]
    wanted = middle(truth, shape).astype(complex)
    wider = [min(n + 2 * RIM, have) for n, have in zip(shape, found.shape, strict=True)]
    spectrum = np.fft.fft2(middle(found, wider))
    down, across = np.ix_(*(2j * np.pi * np.fft.fftfreq(length) for length in wider))
    y, x = np.ix_(*(np.arange(length) - length / 2 for length in shape))
    shift, ramp = whole_shift(found, wanted).astype(float), None
    for _ in range(5):  # Gauss and Newton's steps
        moved = spectrum * np.exp(down * shift[0]) * np.exp(across * shift[1])
        image, *slopes = (middle(np.fft.ifft2(moved * by), shape) for by in (1, down, across))
        if ramp is None:
            ratio, lag = image * wanted.conj(), max(min(shape) // 8, 1) // 2 + 1
            pairs = [(ratio[:-lag], ratio[lag:]), (ratio[:, :-lag], ratio[:, lag:])]
            ramp = -np.angle([np.vdot(*pair) for pair in pairs]) / lag
        tilt = np.exp(1j * ramp[0] * y) * np.exp(1j * ramp[1] * x)
        tilt *= np.vdot(image * tilt, wanted) / np.vdot(image, image)
        image = image * tilt
        ways = [slopes[0] * tilt, slopes[1] * tilt, 1j * y * image, 1j * x * image, 1j * image]
        gram = [[np.vdot(a, b).real for b in ways] for a in ways]
        pull = [np.vdot(way, wanted - image).real for way in ways]
        step = np.linalg.lstsq(gram, pull, rcond=None)[0]
        shift, ramp = shift + step[:2], ramp + step[2:4]
    return float(np.linalg.norm(wanted - image) / np.linalg.norm(wanted))
