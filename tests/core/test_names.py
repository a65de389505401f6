import numpy as np
import pytest

from skbiomark._core.inputs.quantile_names import (
    probability_grid,
    quantile_name,
    split_quantile_name,
)


def test_a_count_spaces_the_grid_evenly_inside_the_unit_interval():
    assert probability_grid(3).tolist() == [0.25, 0.5, 0.75]
    assert probability_grid(np.int8(1)).tolist() == [0.5]


def test_a_sequence_is_the_grid_itself():
    assert probability_grid([0, 0.3, 1]).tolist() == [0, 0.3, 1]


@pytest.mark.parametrize(
    "probs",
    [0, -1, True, 0.5, None, "many", [], [[0.5]], [5, 50], [0.6, 0.4], [0.3, 0.1 + 0.2], [np.nan]],
)
def test_bad_grids_are_refused_under_the_parameters_name(probs):
    with pytest.raises(ValueError, match="grid must be a positive count"):
        probability_grid(probs, "grid")


@pytest.mark.parametrize(
    ("probability", "suffix"),
    [(0.05 * 3, "0.15"), (2 / 3, "0.6666666667"), (0.0, "0"), (1.0, "1"), (1e-5, "0.00001")],
)
def test_names_hide_rounding_noise_and_read_back(probability, suffix):
    name = quantile_name("CD3@Nd142", probability)
    assert name == f"CD3@Nd142@{suffix}"
    assert split_quantile_name(name) == ("CD3@Nd142", float(suffix))


@pytest.mark.parametrize("name", ["age", "0.5", 0.5, "@0.5", "Ki67@", "age@dx", "x@inf", "x@nan"])
def test_other_names_are_not_quantiles(name):
    assert split_quantile_name(name) is None
