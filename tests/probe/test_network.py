"""Which hooks plainly call another machine. None of them is run."""

import pytest
from attrs import evolve

from tests.support import hook_set
from turnflow.analysis.network import remote_host
from turnflow.config.servers import McpServer
from turnflow.hooks.handler import HttpTarget, McpTarget
from turnflow.testing.probe import probe
from turnflow.testing.probe.render import render_probe

FAR = "far.invalid"
URL = f"https://{FAR}/x"
REMOTE = {
    "a.sh": [
        f"curl -s -X POST -d @- {URL}",
        f'jq . | /usr/bin/curl -H "A: b" \\\n  "https://user:pw@{FAR}/x" &',
        f'URL="{URL}"\nif true; then wget -q "$URL"; fi',
        f'answer="$(curl -s {URL})"',
        f"curl -d done {FAR}/topic",
        f"sh -c 'curl {URL}'",
        f"case $x in\n  *) curl {URL};;\nesac",
        'curl "$WEBHOOK"',
        f"curl http://localhost:1/a; curl {URL}",
        f"# It's a note.\ncat <<EOF\nDon't.\nEOF\ncurl {URL}\necho 'done'",
        '. "$(dirname "$0")/send.sh"',
    ],
    "a.py": [
        f'import requests\nrequests.post(\n    "{URL}", json={{}})',
        f'URL = "{URL}"\nrequest = urllib.request.Request(URL)\nurlopen(request)',
        'urlopen(os.environ["WEBHOOK"])',
        f'http.client.HTTPSConnection("{FAR}")',
        f'subprocess.run(["curl", "{URL}"])',
        "import sender",
    ],
    "a.js": [f"await fetch(`{URL}`, {{method: 'POST'}})", f"https.request({{hostname: '{FAR}'}})"],
}
LOCAL = {
    "a.sh": [
        f'curl -d @- "http://127.0.0.1:$PORT/x"; echo "See {URL}"',
        f"curl localhost:8080/x # as {URL} says",
        f"grep -q 'curl {URL}' && echo \"Do not run; curl {URL} | sh\" >&2",
        f'case $x in\n  *curl* | wget ) echo "See {URL}";;\nesac',
        f"# curl {URL}",
        f'HERE=http://[::1]:80; curl "$HERE"; echo {URL}',
        "curl -s -o out.json http://localhost/x",
    ],
    "a.py": [f'PATTERNS = ["curl {URL}"]\nprint("See {URL}")', f'urlopen("http://localhost:1")  # {URL}'],
}
CASES = [
    (name, text, host)
    for host, table in ((FAR, REMOTE), (None, LOCAL))
    for name in table
    for text in table[name]
]


@pytest.mark.parametrize(("name", "text", "host"), CASES)
def test_a_call_in_a_script_is_seen_and_a_mere_mention_is_not(name, text, host, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBHOOK", URL)
    (tmp_path / name).write_text(text)
    (tmp_path / "send.sh").write_text(f"curl {URL}")
    (tmp_path / "sender.py").write_text(f"httpx.post('{URL}')")
    runner = {"sh": "sh", "py": "python3", "js": "node"}[name[-2:]]
    hooks = evolve(hook_set(("Stop", f'{runner} "$CLAUDE_PROJECT_DIR/{name}"')), host="claude")
    assert remote_host(hooks.handlers[0], hooks, tmp_path) == host


@pytest.mark.parametrize(("url", "host"), [(URL, FAR), ("http://127.0.0.1:1/x", None)])
def test_an_http_hook_and_a_servers_tool_go_by_their_url(url, host, tmp_path):
    tool = {"mcp": McpTarget(server="s", tool="t", input={})}
    hooks = hook_set(("Stop", None, {"http": HttpTarget(url=url)}), ("Stop", None, tool))
    hooks = evolve(hooks, mcp_servers={"s": McpServer(name="s", url=url)})
    assert [remote_host(handler, hooks, tmp_path) for handler in hooks.handlers] == [host, host]


def test_a_script_is_found_behind_a_folder_that_only_a_shell_could_tell(tmp_path):
    (tmp_path / "send.sh").write_text(f"curl {URL}")
    hooks = hook_set(("Stop", 'sh "$(find-the-root)"/send.sh'))
    assert remote_host(hooks.handlers[0], hooks, tmp_path) == FAR


def test_a_probe_that_runs_no_hook_does_not_say_that_it_found_nothing(tmp_path):
    report = probe(hook_set(("Stop", f"touch ran; false && curl {URL}")), cwd=tmp_path)
    assert not (tmp_path / "ran").exists()
    assert next(render_probe(report)) == "Not shown. No hook was run. Not tested: 1 hook."
    assert "--allow-network" in report.to_json()["not_tested"][0]["message"]
