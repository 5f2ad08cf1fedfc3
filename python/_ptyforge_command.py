"""The `ptyforge` command, which turns into the program.

It stands outside the package so that the library is not loaded first: with OMP_PROC_BIND, that
would bind this process, and so the program, to one core.
"""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "ptyforge", "native", "ptyforge")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
