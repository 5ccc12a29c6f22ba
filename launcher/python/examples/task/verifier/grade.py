"""Exits with 0 if /testbed is repaired. No rollout ever sees this file."""

import subprocess
import sys

CASES = [([3, 1, 2], 2), ([9, 1, 5, 3], 4), ([7], 7)]

for values, expected in CASES:
    # The agent wrote that code, so it runs in another process, as a user who cannot touch this one.
    program = f"from stats import median; print(float(median({values})))"
    answer = subprocess.run(
        [sys.executable, "-c", program], cwd="/testbed", user=65534, capture_output=True, text=True
    )
    if answer.stdout.strip() != str(float(expected)):
        sys.exit(f"median({values}) is not {expected}")
