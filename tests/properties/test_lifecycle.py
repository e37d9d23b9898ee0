"""Drawn sessions. They are longer and more mixed than any that a search can cover."""

import pytest

from tests.properties.machine import OutsideInputs, run_lifecycle
from turnflow.hosts import HOSTS


@pytest.mark.parametrize("host", HOSTS)
def test_generated_sessions_keep_every_rule(host):
    run_lifecycle(100, host, examples=40)


@pytest.mark.parametrize("host", HOSTS)
def test_triggers_mail_commands_and_a_full_history_keep_every_invariant(host):
    run_lifecycle(300, host, examples=12, machine=OutsideInputs)
