"""The small spaces that `make test` explores to their ends."""

from tests.properties.audit import audit
from tests.properties.oracles.codex.verdicts import runs_have_their_status
from tests.properties.profiles import claude, codex, shared
from turnflow.testing.exploration.search import search

PROFILES = {
    f"{host}: {name}": space
    for host, own in {"codex": codex, "claude": claude}.items()
    for name, space in (shared.profiles(host) | own.PROFILES).items()
}


def search_with_oracles(name):
    return search(PROFILES[name], audit=_audit_at_the_end)


def _audit_at_the_end(batches, state, is_last):
    """An oracle judges every part of an order, so it need not see those that a longer one begins with."""
    if is_last:
        audit(batches, state)
        if state.host.name == "codex":
            runs_have_their_status(event for batch in batches for event in batch.events)
