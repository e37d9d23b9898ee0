"""The pytest plugin. It is loaded in every run, so it imports the library only when its fixture is used."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turnflow.testing.harness import Harness

_HARNESS: "pytest.StashKey[Harness]" = pytest.StashKey()
_SETTINGS = "_hypothesis_internal_use_settings"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "both_hosts: run this turnflow test by Codex's rules and by Claude Code's"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("both_hosts") and "turnflow" in metafunc.fixturenames:
        metafunc.parametrize("turnflow", ["codex", "claude"], indirect=True, scope="function")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Hooks are processes, so under Hypothesis's usual deadline a busy machine would fail a sound test."""
    test = getattr(item, "function", None)
    # Hypothesis has no public way to change a test's settings. Its own plugin does it like this.
    current = getattr(test, _SETTINGS, None)
    if current and "turnflow" in getattr(item, "fixturenames", ()):
        from hypothesis import settings

        if settings.default and current.deadline == settings.default.deadline:
            setattr(test, _SETTINGS, settings(current, deadline=None))


@pytest.fixture(scope="session")
def turnflow(
    request: pytest.FixtureRequest, pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> "Harness":
    """Play a turn through your hooks: `turnflow.turn(bash("rm -rf /"), hooks="hooks.json").blocked`."""
    # Each turn starts afresh, so one harness serves all tests. Hypothesis refuses a function's own fixture.
    from turnflow.testing.harness import Harness

    if _HARNESS not in pytestconfig.stash:
        pytestconfig.stash[_HARNESS] = Harness(tmp_path_factory.mktemp("turnflow"), pytestconfig.rootpath)
        pytestconfig.add_cleanup(pytestconfig.stash[_HARNESS].close)
    return pytestconfig.stash[_HARNESS].on(getattr(request, "param", None))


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
    if harness is None or not harness.hosts_used:
        return
    from turnflow.hosts import HOSTS
    from turnflow.render.hooks import describe_untested, rules_named
    from turnflow.render.text import safe

    rules = rules_named(HOSTS[name] for name in HOSTS if name in harness.hosts_used)
    untested = (safe(describe_untested(hook)) for hook in harness.untested)
    for sentence in (f"Judged by the rules of {rules}.", *untested, *harness.caveats):
        terminalreporter.write_line(f"turnflow: {sentence}")
