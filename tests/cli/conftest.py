import pytest

from turnflow.cli import main


@pytest.fixture
def replay(capfd):
    def call(*words):
        status = main(["replay", *map(str, words)])
        return (status, *capfd.readouterr())

    return call
