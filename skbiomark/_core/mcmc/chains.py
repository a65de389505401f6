"""Run any sampler's chains until they converge."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from ..arrays import Floats
from ..jobs import Monitor
from .diagnostics import DIAGNOSTICS, diagnose
from .draws import Draws

N_CHAINS = 4
# A call into a kernel cannot be interrupted, so calls are kept about this short.
_CALL_SECONDS = 0.1
# About this many numbers are diagnosed at a time, so that the work stays in the cache.
_BATCH_SIZE = 30_000


class Chain(Protocol):
    """Its draws must not depend on how the iterations are split among calls."""

    # The names of the sampler's own statistics, which end each row of outputs.
    statistics: Sequence[str]

    def warm_up(self, count: int) -> None: ...

    def sample(self, count: int) -> Floats:
        """Return a row of outputs for each of `count` draws."""
        ...


@dataclass(frozen=True)
class Targets:
    """Counts are per chain. Sampling goes past `n_draws`, up to `max_draws`, to meet the rest.

    Chains that reach the cap are thinned by half and go on, while they keep at least one draw in
    `max_thinning`.
    """

    n_warmup: int
    n_draws: int
    max_draws: int
    r_hat: float = 1.01
    ess_bulk: float = 400
    ess_tail: float = 400
    max_thinning: int = 1

    @property
    def n_steps(self) -> int:
        """The least number of iterations, for `run_jobs`."""
        return N_CHAINS * (self.n_warmup + min(self.n_draws, self.max_draws))

    def shortfall(self, diagnostics: Floats) -> Floats:
        """Per row, roughly how many times longer the chains must be. At most 1 passes."""
        r_hat, bulk, tail = diagnostics.T
        return np.max(
            [(r_hat - 1) / (self.r_hat - 1), self.ess_bulk / bulk, self.ess_tail / tail], axis=0
        )


def sample_until_converged(
    chains: Sequence[Chain], monitored: Sequence[Any], targets: Targets, monitor: Monitor
) -> Draws:
    """Warm up and sample. `monitored` names the leading outputs, which must meet the targets."""
    thinning = 1

    def advance(chain: Chain, n_warmup: int, n_draws: int) -> Floats:
        def sample(count: int) -> Floats:
            return chain.sample(count * thinning)[thinning - 1 :: thinning].copy()

        in_short_calls(chain.warm_up, n_warmup, monitor)
        return np.concatenate(in_short_calls(sample, n_draws, monitor))

    def advance_all(n_warmup: int, n_draws: int) -> Floats:
        parallel = Parallel(min(monitor.n_threads, len(chains)), backend="threading")
        return np.stack(parallel(delayed(advance)(chain, n_warmup, n_draws) for chain in chains))

    values = advance_all(targets.n_warmup, min(targets.n_draws, targets.max_draws))
    order = np.arange(len(monitored))
    while True:
        is_full = values.shape[1] >= targets.max_draws
        is_last = is_full and 2 * thinning > targets.max_thinning
        diagnostics = _diagnose(values, order, targets, is_last, monitor)
        shortfall = np.nan_to_num(targets.shortfall(diagnostics))
        if shortfall.max(initial=0) <= 1 or is_last:
            table = pd.DataFrame(diagnostics, pd.Index(monitored), DIAGNOSTICS)
            return _labelled(values, table, bool(shortfall.max(initial=0) <= 1), chains[0])
        if is_full:
            values, thinning = values[:, 1::2], 2 * thinning
        order = order[np.argsort(-shortfall[order], kind="stable")]
        n_draws, growth = values.shape[1], min(max(1.2 * shortfall.max(), 1.4), 2)
        more = min(int(n_draws * growth), targets.max_draws) - n_draws
        monitor.expect(len(chains) * more)
        values = np.concatenate([values, advance_all(0, more)], axis=1)


def _labelled(outputs: Floats, diagnostics: pd.DataFrame, converged: bool, chain: Chain) -> Draws:
    ends = [len(diagnostics), outputs.shape[2] - len(chain.statistics)]
    values, extras, statistics = np.split(outputs, ends, axis=2)
    by_name = {name: statistics[:, :, k].copy() for k, name in enumerate(chain.statistics)}
    return Draws(values.copy(), diagnostics, converged, extras, by_name)


def in_short_calls(method: Callable[[int], Any], count: int, monitor: Monitor) -> list[Any]:
    """Split `count` iterations among calls of `method`, and return what each gave."""
    results, size = [], 4
    while count:
        size, start = min(size, count), time.perf_counter()
        results.append(method(size))
        monitor.advance(size)
        count -= size
        pace = _CALL_SECONDS / max(time.perf_counter() - start, 1e-6)
        size = max(int(size * min(pace, 8)), 1)
    return results


def _diagnose(
    values: Floats, order: np.ndarray, targets: Targets, is_last: bool, monitor: Monitor
) -> Floats:
    """Diagnose the outputs in order. Unless this is the last round, one failure is enough."""
    diagnostics = np.full((len(order), len(DIAGNOSTICS)), np.nan)
    size = max(_BATCH_SIZE // values[:, :, 0].size, 1)
    for start in range(0, len(order), size):
        monitor.advance(0)
        outputs = order[start : start + size]
        draws = np.ascontiguousarray(values.transpose(2, 0, 1)[outputs])
        if not np.isfinite(draws).all():
            raise FloatingPointError("The sampler gave draws that are not finite.")
        diagnostics[outputs] = diagnose(draws)
        if not is_last and (targets.shortfall(diagnostics[outputs]) > 1).any():
            break
    return diagnostics
