import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_unordered(self):
        assert median([3, 1, 2]) == 2
