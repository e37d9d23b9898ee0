"""Which scripts a command names."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.config.layout import GIT, Layout
from turnflow.config.scripts import named_by
from turnflow.hooks.handler import Handler


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return Layout(tmp_path_factory.mktemp("scripts")).write({**GIT, "p/sub/there.js": ""})


def scripts(layout, command):
    """From the project's root; `?` marks one that a run may not need."""
    hook = Handler(id="", event="Stop", command=command, plugin_root="/plugin", plugin_data="/data")
    named = named_by(hook, layout.project / "sub", {"HOME": "/home/u", "SET": "/set"})
    return " ".join(
        item.path.removeprefix(f"{layout.project}/") + "?" * (not item.certain)
        for item in named
        if item.kind == "script"
    )


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("./a", "sub/a"),
        ("python3.12 -u -W ignore a.py --log out.txt", "sub/a.py"),
        ("sh 'a b.sh' >> log.sh 2>&1 < in.sh", "sub/a b.sh"),
        ('sh "$(git rev-parse --show-toplevel)/a.sh"', "a.sh"),
        ("sh `git rev-parse --show-toplevel`/a.sh", "a.sh"),
        ('sh "$(git -C "$PWD" rev-parse --show-toplevel 2>/dev/null || pwd)/a.sh"', "a.sh"),
        ('sh "$(git -C / rev-parse --show-toplevel || echo /else)/a.sh"', "/else/a.sh"),
        ('R=$(git rev-parse --show-toplevel) || exit 0; exec node "$R/a.js"', "a.js"),
        ("~/a.sh; sh $HOME/b.sh; sh '~/c.sh'", "/home/u/a.sh /home/u/b.sh sub/~/c.sh"),
        ('sh "${NOPE:-${ALSO:-$HOME/.codex}}/a.sh"; sh ${SET:-/x}/b.sh', "/home/u/.codex/a.sh /set/b.sh"),
        ("sh ${PLUGIN_ROOT}/a.sh; sh $CLAUDE_PLUGIN_ROOT/b.sh", "/plugin/a.sh /plugin/b.sh"),
        ("true && false 2>&1 | sh a.sh", "sub/a.sh?"),
        ("A=x; B=y; sh $A/$B/c.sh", "sub/x/y/c.sh"),
        ("cd .. && ./a.sh", "a.sh"),
        ("(cd ..; sh a.sh); sh b.sh", "a.sh? sub/b.sh?"),
        ("A=1 env -u B C=2 timeout 5 nice -n 1 ruby a.rb", "sub/a.rb"),
        ("uv run --with x --quiet a.py", "sub/a.py"),
        ("uv run --directory .. python a.py", "a.py"),
        ("npx -y tsx a.ts", "sub/a.ts"),
        ("bun run a.ts; deno run -A b.ts", "sub/a.ts sub/b.ts"),
        ("""bash -lc 'cd .. && python3 "$0"' a.py""", "a.py"),
        ("""node -e "require('./a.js')" """, "sub/a.js?"),
        ("node there", "sub/there.js"),
        ("python -m pkg.guard", "sub/pkg/guard.py? sub/pkg/guard/__main__.py?"),
        ('"$PYTHON" a.py', "sub/a.py?"),
        ("sh wrap.sh real.py notes.txt", "sub/wrap.sh sub/real.py?"),
        ("[ -f a.sh ] && sh a.sh", "sub/a.sh?"),
        ("[ -f a.sh ] || exit 0\nsh a.sh", "sub/a.sh?"),
        ("if test -x a; then ./a; fi; ./b", "sub/a? sub/b"),
        ("sh a.sh || sh b.sh", "sub/a.sh sub/b.sh?"),
        ("cp x.sh a.sh; sh a.sh", "sub/a.sh?"),
        ("cat <<EOF | sh a.sh # sh c.sh\nsh b.sh\nEOF", "sub/a.sh"),
        ("echo $(sh a.sh)", "sub/a.sh?"),
        # Files that are read or checked, and places that cannot be told.
        ("ruff check a.py; .venv/bin/pytest b.py", "sub/.venv/bin/pytest"),
        ("npx eslint a.js; uv run pytest b.py; npx @scope/tool; npm run c.js", ""),
        ("echo 'sh a.sh'; python3 -c 'open(\"a.py\")'; python3 - b.py", ""),
        ('sh "$NOPE/a.sh"; sh "$(which a)"; sh *.sh; sh ${SET%/*}/a.sh; sh ~other/a.sh', ""),
        ('cd "$NOPE" && sh a.sh', ""),
        ("sh 'a.sh", ""),
        ("$(" * 5000, ""),
        ("export A='" + 'sh -c "$A";' * 9 + """'; sh -c "$A" """, ""),
        ("A=aa;" + "A=$A$A;" * 100 + "sh $A", ""),
    ],
    ids=lambda value: value[:50],
)
def test_scripts_named(layout, command, expected):
    assert scripts(layout, command) == expected


PIECES = [
    *"\"'`\\(){}$;|&<>#~=\n ",
    "$(",
    "${A",
    ":-",
    "sh -c ",
    "cd ",
    "a.sh",
    "uv run ",
    "env ",
    "if ",
    "<<",
    "\0",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_plain_absolute_paths_or_nothing(layout, command):
    for item in named_by(Handler(id="", event="Stop", command=command), layout.project, {}):
        assert item.kind != "script" or (item.path.startswith("/") and item.path.isascii())
