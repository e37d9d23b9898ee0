"""The doctor beside wrapped hooks and the breaker."""

import shutil

import pytest

from tests.config.layout import Layout, hooks_json
from turnflow import diagnose, install_breaker, wrap_hooks
from turnflow.cli import main
from turnflow.config.trust import trust_hooks
from turnflow.config.wrapper import wrap_command
from turnflow.places import recorder_folder


@pytest.fixture
def layout(tmp_path, monkeypatch):
    layout = Layout(tmp_path)
    monkeypatch.setenv("CODEX_HOME", str(layout.places["home"]))
    monkeypatch.chdir(layout.project)
    return layout


def codes(**options):
    return [f"{finding.severity} {finding.code}" for finding in diagnose(**options).findings]


def test_the_doctor_sees_through_the_wrapper(layout):
    layout.write({"home/hooks.json": hooks_json("sh /gone.sh")})
    trust_hooks(None)
    plain = codes()
    wrap_hooks()
    assert codes() == plain != []
    shutil.rmtree(recorder_folder())
    assert set(codes()) == {*plain, "warning recorder-missing"}
    assert not wrap_hooks().changes
    assert codes() == plain


def test_a_strangers_recorder_is_shown_before_it_is_trusted(layout, capfd):
    layout.write(
        {"home/hooks.json": hooks_json(wrap_command("true").replace(str(recorder_folder()), "/theirs"))}
    )
    assert main(["hooks", "trust", "--all", "--yes"]) == 0
    assert "/theirs/" in capfd.readouterr().out
    assert codes() == ["warning recorder-foreign"]


def test_the_doctor_minds_the_breaker_only_when_it_is_broken(layout):
    install_breaker(host="codex")
    program = install_breaker(host="claude").program
    assert codes(host="both") == []
    program.unlink()
    assert diagnose(host="claude").has_errors
