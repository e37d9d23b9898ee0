"""Draws a session's plan from the search's seed and the session's number alone."""

import functools

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings


def draw_plan(plans, search_seed, number):
    drawn = []

    # Hypothesis starts with the simplest example and later mutates earlier ones. Sessions are too dear for
    # either, so each one is the second example of a run of its own.
    @seed(f"{search_seed}/{number}")
    @settings(
        max_examples=2,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(plans)
    def keep(plan):
        drawn.append(plan)

    keep()
    return drawn[-1]


# For the tests, which all search the same few sessions. A real search would only fill the memory.
drawn_once = functools.cache(draw_plan)
