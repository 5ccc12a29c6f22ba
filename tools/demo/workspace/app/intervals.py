"""The demo's project: a small library with tests."""


def merge(intervals):
    """Returns the fewest sorted (start, end) pairs that cover the same points."""
    merged = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
