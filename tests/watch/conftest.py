import pytest

from turnflow.analysis.watch import LiveSessions, sessions


@pytest.fixture
def begin(tmp_path, monkeypatch):
    """Starts a watch on the test's folder. Each look waits for all its followers."""
    monkeypatch.setattr(sessions, "PATIENCE_SECONDS", 60)
    begun = []

    def begin(folder=tmp_path, **options):
        begun.append(LiveSessions(folder, **options))
        begun[-1].start()
        return begun[-1]

    yield begin
    for each in begun:
        each.close()
