import numpy as np
import pytest

from skbiomark._core.inputs.outcomes import Outcome
from skbiomark.qindex.solver._risk_sets import RiskSets


@pytest.mark.parametrize("seed", range(20))
def test_risk_sets_equal_their_definition(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 40)
    time, event = rng.integers(6, size=n).astype(float), rng.random(n) < rng.random()
    sets = RiskSets.of(Outcome("cox", event * 1.0, np.ones(n), time))
    assert sets.times.tolist() == np.unique(time[event])[::-1].tolist()
    for at, first, size in zip(sets.times, sets.first_event, sets.size, strict=True):
        assert sorted(sets.order[:size]) == np.flatnonzero(time >= at).tolist()
        assert sorted(sets.order[first:size]) == np.flatnonzero(event & (time == at)).tolist()
