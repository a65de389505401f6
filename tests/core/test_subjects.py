import numpy as np
import pandas as pd
import pytest

from skbiomark._core.extras import import_extra
from skbiomark._core.inputs.order import subject_positions
from skbiomark._core.messages import name_some

FOUND = pd.Index(["c", "a", "b"], name="patient")


def test_ids_are_sorted_without_an_order():
    index, positions = subject_positions(FOUND, None)
    pd.testing.assert_index_equal(index, pd.Index(["a", "b", "c"], name="patient"))
    assert positions.tolist() == [1, 2, 0]


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Index, pd.Series, pd.CategoricalIndex])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_the_order_is_returned_exactly(kind, dtype):
    index, positions = subject_positions(FOUND.astype(dtype), kind(["b", "c"]))
    assert (index.tolist(), index.name, positions.tolist()) == (["b", "c"], "patient", [2, 0])


@pytest.mark.parametrize("dtype", ["int16", "uint8", "Int64", object, "category"])
def test_integers_match_whatever_their_width(dtype):
    assert subject_positions(pd.Index([7, 3]).astype(dtype), [3, 7])[1].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("found", "order", "message"),
    [
        (FOUND, ["a", "b", "a"], "repeats 1 sample: 'a'"),
        (FOUND, ["a", None], "1 missing id"),
        (FOUND, ["a", "d", "A"], "2 samples with no wells: 'd', 'A'"),
        (FOUND, [], "empty"),
        (FOUND, pd.RangeIndex(3), "text in the data .* integers in `order`.*set_index"),
        ([7, 8], ["7", "8"], r"integers in the data \(7, 8\) but text"),
        ([7, 8], [7.0, 8.0], "floats in `order`"),
        ([0, 1], [False, True], "booleans in `order`"),
        ([7, "7"], None, r"mix types \(7, '7'\)"),
        ([7, 8], [7, "8"], "`order` mix types"),
        (["a", None], None, "wells have no sample id"),
        ([1, 2, 3], pd.RangeIndex(3), "row numbers 0 to 2"),
        ([0, 1, 2, 3], pd.RangeIndex(3), "row numbers 0 to 2"),
    ],
)
def test_doubtful_matches_are_refused(found, order, message):
    with pytest.raises(ValueError, match=message):
        subject_positions(pd.Index(found), order, noun="sample", content="wells")


@pytest.mark.parametrize("order", [pd.RangeIndex(3), pd.RangeIndex(2, name="id")])
def test_a_range_is_accepted_where_it_is_the_ids(order):
    assert subject_positions(pd.Index([2, 0, 1]), order)[1].tolist() == [1, 2, 0][: len(order)]


@pytest.mark.parametrize(
    "order", ["a", {"a", "b"}, pd.DataFrame({"a": [1]}), pd.MultiIndex.from_tuples([("a", 1)])]
)
def test_the_order_must_be_one_sequence(order):
    with pytest.raises(TypeError, match="`order`"):
        subject_positions(FOUND, order)


def test_long_lists_are_cut_short():
    assert name_some(np.arange(8)) == "0, 1, 2, 3, 4 and 3 more"


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r'not_installed.*pip install "\.\[io\]"'):
        import_extra("not_installed.reader", extra="io")
