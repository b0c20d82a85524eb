"""Work on many items side by side, each thread with a lab of its own."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from xeforge.pipeline.run import Run
from xeforge.runtime.lab import Lab

Item = TypeVar("Item")
Result = TypeVar("Result")

ITEMS_PER_WORKER = 20  # Triton and torch never let go of what they have loaded


def side_by_side(
    items: Sequence[Item],
    work: Callable[[Item, Lab], Result],
    run: Run,
    jobs: int,
    renew_after: int = ITEMS_PER_WORKER,
) -> Generator[Result, None, None]:
    """Each result as it comes. Closing this, or an error in `work`, stops every worker."""
    waiting: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    finished: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()
    labs = [run.lab(number) for number in range(min(jobs, len(items)))]
    for place in (*range(len(items)), *[None] * len(labs)):
        waiting.put(place)

    def serve(lab: Lab) -> None:
        try:
            for count, place in enumerate(iter(waiting.get, None), start=1):
                finished.put(work(items[place], lab))
                if count % renew_after == 0:
                    lab.close()
        except BaseException as error:
            finished.put(error)
        finally:
            lab.close()

    # Daemons, so that Ctrl-C need not wait for a model's reply.
    threads = [threading.Thread(target=serve, args=(lab,), daemon=True) for lab in labs]
    try:
        for thread in threads:
            thread.start()
        for _ in items:
            if isinstance(result := finished.get(), BaseException):
                raise result
            yield result
    finally:
        for lab in labs:
            lab.interrupt()
        deadline = time.monotonic() + 3
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
