"""Time and peak memory on a 200,000-cell image, and the envelope test's size under the null."""

import resource
import time

import numpy as np
import pandas as pd

from skbiomark.cells import conditional_mark_index, random_labeling_test

rng = np.random.default_rng(0)


def scatter(n_cells: int) -> pd.DataFrame:
    """One cell per unit of area."""
    x, y = rng.uniform(0, np.sqrt(n_cells), (2, n_cells))
    return pd.DataFrame({"x": x, "y": y, "m": rng.lognormal(size=n_cells)})


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


image = scatter(200_000)
baseline = peak_megabytes()
for reach in (2, 4, None):
    options = {"subject": None, "markers": "m", "max_distance": reach}
    start = time.process_time()
    n_pairs = random_labeling_test(image, n_resamples=99, **options)["n_pairs"][0]
    middle = time.process_time()
    conditional_mark_index(image, **options)
    print(
        f"{n_pairs:,} pairs: test {middle - start:.1f} s, index {time.process_time() - middle:.1f} "
        f"s, {peak_megabytes() - baseline:.0f} MB"
    )

images = pd.concat(scatter(100).assign(subject=k) for k in range(2000))
tests = random_labeling_test(images, markers="m", n_resamples=19, random_state=0)
print(f"Rejected at 5% in {(tests['p_value'] <= 0.05).mean():.1%} of 2,000 null images")
