"""Weighted choices over Hypothesis's `draw`. Sessions are dear, so each feature has stated odds."""

from hypothesis import strategies as st


class Dice:
    def __init__(self, draw):
        self._draw = draw

    def one(self, choices):
        return self._draw(st.sampled_from(list(choices)))

    def weighted(self, weights):
        return self.one(choice for choice, weight in weights.items() for _ in range(weight))

    def chance(self, percent):
        return self.one(range(100)) >= 100 - percent

    def maybe(self, percent, choices):
        return self.one(choices) if self.chance(percent) else None

    def times(self, least, most):
        return range(self.one(range(least, most + 1)))

    def distinct(self, choices, least, most):
        return list(dict.fromkeys(self.one(choices) for _ in self.times(least, most)))

    def keys(self, table):
        """Some keys of a table that maps each to its chance in percent and its values."""
        return {key: self.one(values) for key, (percent, values) in table.items() if self.chance(percent)}
