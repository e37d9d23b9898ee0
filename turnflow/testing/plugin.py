"""The pytest plugin. It is loaded in every run, so it imports the library only when its fixture is used."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turnflow.testing.harness import Harness

_HARNESS: "pytest.StashKey[Harness]" = pytest.StashKey()


@pytest.fixture(scope="session")
def turnflow(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> "Harness":
    """Play a turn through your hooks: `turnflow.turn(bash("rm -rf /"), hooks="hooks.json").blocked`."""
    # Each turn starts afresh, so one harness serves all tests. Hypothesis refuses a function's own fixture.
    from turnflow.testing.harness import Harness

    harness = pytestconfig.stash[_HARNESS] = Harness(
        tmp_path_factory.mktemp("turnflow"), pytestconfig.rootpath
    )
    pytestconfig.add_cleanup(harness.close)
    return harness


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    harness = item.config.stash.get(_HARNESS, None)
    if harness is None:
        return report
    if report.failed:
        # Hypothesis runs its smallest failing example last.
        is_property = getattr(getattr(item, "obj", None), "is_hypothesis_test", False)
        for result in list(harness.recent)[-1 if is_property else 0 :]:
            report.sections += [("turnflow timeline", result.timeline), ("turnflow why", result.why)]
    if report.failed or call.when == "teardown":
        harness.recent.clear()
    return report


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    harness = config.stash.get(_HARNESS, None)
    for sentence in harness.not_in_copy if harness else ():
        terminalreporter.write_line(f"turnflow: {sentence}")
