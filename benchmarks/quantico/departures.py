"""What each departure from the paper gains: undo one at a time, on the same data sets.

    python -m benchmarks.quantico.departures [--sets 12] [VARIANT ...]

The design is n = 200, p = 5. Chains stop at 100 draws, which is enough for these averages.
"""

import argparse
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.quantico.study import QUANTILES, evaluate
from skbiomark.quantico import _prior, _sampling

OUR_PRIOR = _prior.SpikeSlabPrior.on
SHOWN = ["mse", "coverage", "level1_fpr", "level2_tpr", "level2_fpr"]


def one_rate(blocks: pd.DataFrame) -> _prior.SpikeSlabPrior:
    """The authors': one Beta(6p, 6p) rate for all blocks, and the intercept's always included."""
    records = OUR_PRIOR(blocks).blocks
    records["group_with_parent"] = records["group_without_parent"] = 0
    records["forced"] = records["slope"] == 0
    return _prior.SpikeSlabPrior(records, np.full((1, 2), 6.0 * records["slope"].max()))


def even_scales(distances: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    return np.ones_like(distances)


VARIANTS = {
    "default": (nullcontext(), {}),
    "sampled_scale": (nullcontext(), {"laplace_scale": "sample"}),
    "even_scales": (patch.object(_sampling, "relative_scales", even_scales), {}),
    "one_rate": (patch.object(_prior.SpikeSlabPrior, "on", one_rate), {}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--sets", type=int, default=12)
    args = parser.parse_args()
    for name in args.variants:
        change, options = VARIANTS[name]
        with change:
            results = pd.concat(
                evaluate(200, 5, seed, QUANTILES, diagnose=False, max_draws=100, **options)
                for seed in range(100, 100 + args.sets)
            )
        table = results.groupby("quantile")[SHOWN].mean()
        table.loc["mean"] = table.mean()
        print(name, table.round(3).to_string(), sep="\n", flush=True)
