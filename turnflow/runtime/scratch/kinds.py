"""Which files a scratch copy links to, and which it must never hold."""

import os
import re

DEPENDENCY_FOLDERS = frozenset(
    {"node_modules", "bower_components", ".venv", "venv", ".tox", ".nox", ".pixi", "__pypackages__"}
)
DEPENDENCY_FOLDERS_IF_IGNORED = frozenset({"vendor", "Pods", "deps"})
"""These names are also given to people's own code."""

TOOL_FOLDERS = (
    *(".pyenv", ".rbenv", ".nodenv", ".goenv", ".jenv", ".asdf", ".sdkman/candidates", ".rvm", ".proto"),
    *(".nvm", ".fnm", ".volta", ".bun", ".deno", ".rustup", ".cargo/bin", ".cargo/registry", "go/pkg"),
    *(
        f".local/share/{name}"
        for name in ("mise", "fnm", "pipx", "pnpm", "virtualenvs", "uv/python", "uv/tools")
    ),
    *(".local/lib", ".local/pipx", ".npm/_npx", ".npm/_cacache", ".m2/repository", "Library/Python"),
    *(f".cache/{name}" for name in ("uv", "deno", "node/corepack", "pypoetry/virtualenvs")),
)
"""Under a home, where version managers and launchers keep the programs that their shims start."""
VERSION_FILES = (".tool-versions", ".python-version", ".ruby-version", ".node-version", ".nvmrc")
"""A shim looks for these in each folder above its own."""
MISE_CONFIG = ".config/mise/config.toml"

CACHES = frozenset({"__pycache__", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache"})

LOGINS = frozenset(
    {".ssh", ".aws", ".gnupg", ".kube", ".netrc", ".git-credentials", ".credentials.json", ".claude.json"}
)
"""These are left out wherever they are, unless git tracks them."""
PRIVATE_OUTSIDE_A_PROJECT = re.compile(
    r"(?i)(.*[._-])?((auth|oauth|tokens?|secrets?)\.(json|toml|ya?ml|db)|credentials(\.\w+)?|token)"
    r"|\.env(rc|\..*)?|.*\.(pem|key|p12)|id_(rsa|ecdsa|ed25519).*|\.(npmrc|pypirc|pgpass|docker|azure|my\.cnf)"
    r"|\.claude\.json.*|hosts\.yml|.*[._]history|history\.jsonl|rollout-.*\.jsonl.*"
)
AGENT_FOLDERS = (".codex", ".claude")
PRIVATE_IN_AN_AGENT_FOLDER = frozenset(
    {"auth.json", "sessions", "archived_sessions", "projects", "history.jsonl"}
)
"""These are left out of a project's own such folder too."""
PRIVATE_IN_AN_AGENTS_HOME = re.compile(
    r"(archived_)?sessions|projects|logs?|shell.snapshots|file-history|session-env|todos|debug|memories"
    r"|transcripts|plans|tasks|teams|paste-cache|ide|statsig|telemetry"
    r"|backups|config\.toml|settings(\.local)?\.json|.*\.(jsonl|sqlite.*)"
)


def is_virtual_environment(folder: str) -> bool:
    return os.access(f"{folder}/pyvenv.cfg", os.F_OK) or os.access(f"{folder}/conda-meta", os.F_OK)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
