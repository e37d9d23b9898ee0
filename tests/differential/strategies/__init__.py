from tests.differential.strategies import claude, codex

HOSTS = {"codex": codex.HOST, "claude": claude.HOST}
