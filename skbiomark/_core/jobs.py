"""Run long, independent jobs in parallel, with one progress bar and a prompt Ctrl-C."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs

from .blas import single_threaded_blas

Item = TypeVar("Item")
Result = TypeVar("Result")


class Monitor:
    """A job's link to the caller. `n_threads` is how many threads the job may use itself."""

    def __init__(self, bar: Any = None, n_threads: int = 1) -> None:
        self._bar, self.n_threads = bar, n_threads
        self._lock = threading.Lock()
        self.stopped = False

    def __reduce__(self) -> tuple[type["Monitor"], tuple[()]]:
        # In another process there is no bar to move, and joblib does the stopping.
        return Monitor, ()

    def expect(self, count: int) -> None:
        """Announce more steps."""
        if self._bar is not None:
            with self._lock:
                self._bar.total += count

    def advance(self, count: int) -> None:
        """Count finished steps. Jobs call this often, since it is also where they are stopped."""
        if self.stopped:
            raise InterruptedError("The fit was stopped.")
        if self._bar is not None:
            with self._lock:
                self._bar.update(count)


class Uncounted(Monitor):
    """For the work inside a job that counts as one step. It stops when its `parent` does."""

    def __init__(self, parent: Monitor) -> None:
        super().__init__(n_threads=parent.n_threads)
        self._parent = parent

    def advance(self, count: int) -> None:
        self._parent.advance(0)


def run_jobs(
    job: Callable[[Item, Monitor], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    description: str,
    n_steps: int = 0,
) -> list[Result]:
    """Return `job(item, monitor)` for each item. `n_steps` is the least work expected in all.

    Jobs and items must pickle, so that any joblib backend can run them.
    """
    from tqdm.auto import tqdm

    n_workers = effective_n_jobs(n_jobs)
    # tqdm's None hides the bar unless stderr is a terminal, which a notebook's is not.
    disable = False if "ipykernel" in sys.modules else None
    with (
        tqdm(desc=description, total=n_steps, delay=2, leave=False, disable=disable) as bar,
        single_threaded_blas(),
    ):
        monitor = Monitor(bar, max(n_workers // max(len(items), 1), 1))
        try:
            parallel = Parallel(max(min(n_workers, len(items)), 1), prefer="threads")
            return parallel(delayed(job)(item, monitor) for item in items)
        finally:
            monitor.stopped = True
