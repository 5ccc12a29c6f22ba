"""The repository that the examples repair. Its bug is deliberate."""


def median(values):
    ordered = list(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
