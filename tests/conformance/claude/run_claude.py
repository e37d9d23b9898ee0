#!/usr/bin/env python3
"""The subject for real Claude Code: play a scenario through its headless stream, print the summary."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from messages_api import Json
from session import Session
from stream_client import StreamError
from summarize import summarize


def save_trace(directory: Path, session: Session, debug_log: str) -> None:
    def jsonl(records: list[Json]) -> str:
        return "".join(json.dumps(record) + "\n" for record in records)

    (directory / "stream.jsonl").write_text(jsonl(session.log))
    (directory / "model-requests.jsonl").write_text(jsonl(session.model.requests))
    (directory / "debug.log").write_text(debug_log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path)
    parser.add_argument(
        "--dangerously-bypass-hook-trust", action="store_true", help="print mode asks for no trust"
    )
    parser.add_argument(
        "--claude", default=os.environ.get("CLAUDE_BIN", "claude"), help="default: $CLAUDE_BIN or claude"
    )
    args = parser.parse_args()
    if "CLAUDE_CONFIG_DIR" not in os.environ:
        parser.error("set CLAUDE_CONFIG_DIR")
    scenario = json.loads(args.scenario.read_text())

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        session = Session(args.claude, scenario.get("settings", {}), Path(scratch))
        try:
            for number, step in enumerate(scenario["steps"], 1):
                session.play(number, step)
            session.close()
        except (StreamError, BrokenPipeError) as error:
            sys.exit(f"run_claude: {error}")
        finally:
            if session.client:
                session.client.process.kill()
            debug_log = session.debug_file.read_text(errors="replace") if session.debug_file.exists() else ""
            if trace_dir := os.environ.get("CONFORMANCE_TRACE_DIR"):
                save_trace(Path(trace_dir), session, debug_log)

    summary = summarize(session.log, session.model.requests, debug_log, Path(os.environ["CLAUDE_CONFIG_DIR"]))
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
