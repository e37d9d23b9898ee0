"""Settings under which a property draws the same examples in every run."""

from hypothesis import HealthCheck, Phase, given, seed, settings

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
    phases=[Phase.generate, Phase.shrink],
)


def examples(strategy, number, *, count):
    """For a check that carries knowledge from one example to the next, and so cannot be shrunk."""
    drawn = []

    @seed(number)
    @settings(SEEDED, max_examples=count)
    @given(strategy)
    def collect(example):
        drawn.append(example)

    collect()
    return drawn
