from intervals import merge


def test_sorts_what_lies_apart():
    assert merge([(5, 6), (1, 2)]) == [(1, 2), (5, 6)]


def test_joins_what_overlaps_or_touches():
    assert merge([(1, 3), (2, 4), (4, 5)]) == [(1, 5)]


def test_drops_what_lies_inside():
    assert merge([(1, 9), (2, 3)]) == [(1, 9)]
