"""Makes a job's calls on a thread of its own, and its callbacks on the caller's.

Python handles signals only between its own instructions, and ctypes swallows what a callback
raises. So the caller's thread waits here, in Python, where Ctrl-C and exceptions act as usual.
"""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from ._library import Handle, LogCallback, ProgressCallback
from ._types import ConfigError, Progress, ResourceError

logger = logging.getLogger("ptyforge")
LEVELS = {1: logging.WARNING, 2: logging.INFO, 3: logging.INFO, 4: logging.DEBUG}
WAKE_SECONDS = 0.1  # a signal that lands on another thread does not end a wait

T = TypeVar("T")


class Relay:
    """It serves one `run`. If it `closes`, the job's thread closes the handle when it is done."""

    def __init__(
        self, handle: Handle, progress: Callable[[Progress], object] | None, closes: bool = False
    ) -> None:
        self.handle, self.progress, self.closes = handle, progress, closes
        self.events: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None is the last
        self.answers: SimpleQueue[bool] = SimpleQueue()  # whether to stop
        self.stopped = self.abandoned = False

    def run(self, work: Callable[[Handle], T]) -> T:
        handle, caller = self.handle, threading.current_thread()
        if caller in handle.callers:  # it would wait for itself
            raise ConfigError("a job cannot be used from within its own callbacks")
        outcome: Future[T] = Future()
        thread = threading.Thread(target=self.serve, args=(work, outcome), name="ptyforge")
        try:
            handle.callers.add(caller)
            thread.start()
            self.wait()
        except BaseException:
            self.abandoned = True
            handle.cancel()
            self.answers.put(True)
            raise
        finally:
            handle.callers.discard(caller)
            # If this wait is interrupted too, the thread still owns all that the job needs.
            if thread.is_alive():
                thread.join()
            # After an interruption, this tells of a failed checkpoint, and where the work went.
            if self.abandoned and outcome.done() and isinstance(outcome.exception(), ResourceError):
                logger.error("%s", outcome.exception())
        return outcome.result()

    def wait(self) -> None:
        while True:
            try:
                event = self.events.get(timeout=WAKE_SECONDS)
            except Empty:
                continue
            if event is None:
                return
            event()

    def show(self, progress: Progress) -> None:
        if self.progress is not None:
            self.progress(progress)
        self.answers.put(False)

    # The rest runs on the job's thread.

    def serve(self, work: Callable[[Handle], T], outcome: Future[T]) -> None:
        on_line = LogCallback(self.on_line)
        is_watched = self.progress is not None
        on_progress = ProgressCallback(self.on_progress) if is_watched else ProgressCallback()
        with self.handle.busy:
            try:
                self.handle.is_cancelled = False
                # An interrupt can leave this thread about to start, with nobody to wait for it.
                if not self.abandoned:
                    self.handle.listen(on_line, on_progress)
                    outcome.set_result(work(self.handle))
            except BaseException as error:
                outcome.set_exception(error)
            self.handle.listen(LogCallback(), ProgressCallback())
            if self.closes:
                self.handle.close()
        self.events.put(None)

    def on_line(self, level: int, line: bytes, user: object) -> None:
        text = line.decode(errors="replace")
        self.events.put(partial(logger.log, LEVELS.get(level, logging.ERROR), "%s", text))

    def on_progress(self, pointer: Any, user: object) -> bool:
        raw = pointer.contents
        progress = Progress(
            raw.engine.decode(),
            raw.iteration,
            raw.engine_length,
            raw.iterations,
            raw.length,
            tuple(raw.errors),
            raw.seconds,
        )
        self.events.put(partial(self.show, progress))
        self.stopped = self.stopped or self.answers.get()
        return self.stopped
