"""Stages that work at the same time, each a little ahead of the next."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from threading import Event
from typing import TypeVar

from anvil.system.cancellation import in_this_context

T = TypeVar("T")
DEPTH = 2


@contextmanager
def ahead(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Produce the items on a background thread. An error there is raised in its item's place."""
    queue: Queue[T | None] = Queue(DEPTH)
    unwanted = Event()

    def produce() -> None:
        try:
            for item in items:
                queue.put(item)
                if unwanted.is_set():
                    break
        finally:
            if not unwanted.is_set():
                queue.put(None)

    def consume() -> Iterator[T]:
        while (item := queue.get()) is not None:
            yield item
        producer.result()

    with ThreadPoolExecutor(1) as pool:
        try:  # Ctrl-C may come while the thread starts, and the pool then never waits for it
            producer = pool.submit(in_this_context(produce))
            yield consume()
        finally:
            unwanted.set()
            with suppress(Empty):
                while True:  # makes room for the item in hand
                    queue.get_nowait()
            queue.put(None)  # for such a thread of the next stage
