"""Stopping long work from another thread.

Note [Cancellation]: a job sets one event, which every thread that works for it finds in its
context. Loops call `check_cancelled`. A call that can block for long, on a socket or on another
process, goes through `interruptible`. Start a job's threads with `in_this_context`.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.1
_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellation", default=())


class CancelledError(BaseException):
    """Like `KeyboardInterrupt`, it passes the handlers that let one candidate fail alone."""


@contextmanager
def cancellable() -> Iterator[threading.Event]:
    """Setting the event cancels the work of this block. The block's end cancels what is left."""
    event = threading.Event()
    token = _events.set((*_events.get(), event))  # a study's event cancels its runs too
    try:
        yield event
    finally:
        event.set()
        _events.reset(token)


def check_cancelled() -> None:
    if any(event.is_set() for event in _events.get()):
        raise CancelledError


def in_this_context(work: Callable[[], T]) -> Callable[[], T]:
    """`work` for another thread, to be cancelled together with this one."""
    return partial(copy_context().run, work)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a thread that, unlike an executor's, does not hold up the program's exit."""
    future: Future[T] = Future()

    def settle() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=in_this_context(settle), daemon=True).start()
    return future


def interruptible(work: Callable[[], T]) -> T:
    """The result of `work`. On cancellation this raises at once, and leaves `work` to end alone."""
    if not _events.get():
        return work()
    check_cancelled()
    future = in_background(work)
    while not wait([future], POLL_SECONDS).done:
        check_cancelled()
    return future.result()
