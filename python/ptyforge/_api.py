import os
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from numpy.typing import ArrayLike

from ._inputs import check_label, frame_arguments, only_label
from ._library import Handle
from ._relay import Relay
from ._setup import Config, FileName, Setup, run
from ._types import Progress, Result


def reconstruct(
    config: Config,
    frames: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scan: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: str | None = None,
    output: FileName | None = None,
    resume: bool = False,
    progress: Callable[[Progress], object] | None = None,
    probe: ArrayLike | None = None,
    object: ArrayLike | None = None,
) -> Result:
    """Runs a job, as `ptyforge run` does. Its messages go to the logger "ptyforge".

    Args:
        config: The name of a config or of a data file, or the parameter tree. In a tree,
            `io.rfile` defaults to None, so that no result is written unasked.
        frames: Counts, (frames, rows, columns), in place of a data file.
        positions: (frames, 2) as (y, x), in metres.
        mask: (rows, columns), valid where not 0.
        scan: The label of the scan that gets those arrays and is returned; the first by default.
        overrides: Values by their dotted keys, such as {"engines.dm.numiter": 50}.
        device: "auto", "cpu", "cuda" or "cuda:N".
        output: The .ptyr file to write, in place of `io.rfile`.
        resume: Go on from the checkpoint beside that file, if there is one. A job that is
            finished already is not run again.
        progress: Called on this thread after every iteration. To stop the run, raise from it.
        probe: The wave at the sample to start from, (side, side) or (modes, side, side), in place
            of the config's `illumination`.
        object: Likewise for its `sample`. It is laid centre on centre on the scanned area.

    Raises:
        Error: One of its four kinds, by what failed.
    """
    setup = Setup(config, scan, overrides, device, output, resume, probe, object)
    arrays = None
    if not (frames is None and positions is None and mask is None):
        arrays = frame_arguments(frames, positions, mask)
    label = only_label(config, setup.overrides) if arrays and scan is None else scan

    def work(handle: Handle) -> Result:
        setup.apply(handle)
        if arrays:
            handle.call("set_frames", label, *arrays)
        elif label is not None:  # a wrong one should not show only after the run
            handle.result("get", label)
        run(handle, label)
        return handle.result("get", label)

    return Relay(setup.create(), progress, closes=True).run(work)


def load(path: FileName, scan: str | None = None) -> Result:
    """Reads a .ptyr file, ours or PtyPy's. `scan` is a label or a storage's ID.

    What the file lacks is empty, or NaN for the pixel size.
    """
    check_label(scan)
    with closing(Handle("create", None)) as handle:
        return handle.result("read", os.fspath(path), scan)
