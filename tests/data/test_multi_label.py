import numpy as np
import pytest

from capro.data.errors import CaproError
from capro.data.listing.multi_label import has_several_labels, is_multi_label


def counts(several, labelled):
    return np.repeat([2, 1, 0], [several, labelled - several, 500])


@pytest.mark.parametrize(
    ("several", "labelled", "expected"),
    [
        (0, 0, False),
        (0, 9, False),
        (1, 45, False),
        (5, 100, False),
        (2, 3, True),
        (42, 300, True),
        (30, 300, True),
    ],
)
def test_the_share_of_rows_with_several_labels_decides(several, labelled, expected):
    found = counts(several, labelled)
    assert is_multi_label(found, "t.csv") is has_several_labels(found) is expected


@pytest.mark.parametrize(("several", "labelled"), [(1, 10), (6, 100), (99, 999)])
def test_an_unclear_share_is_left_to_the_user(several, labelled):
    assert not has_several_labels(counts(several, labelled))
    with pytest.raises(CaproError, match=rf"(?s)t.csv: {several} of {labelled} .*label=true.*label=false"):
        is_multi_label(counts(several, labelled), "t.csv")
