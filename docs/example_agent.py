"""A coding agent with Codex's lifecycle and your Codex hooks: python example_agent.py MODEL PROMPT"""

import asyncio
import sys

from turnflow import Answer, Call, Record, Session, Timeline, events
from turnflow.runtime.openai_model import OpenAIModel


async def ask_user(call: Call) -> Answer:
    # !r keeps a model's text from reaching the terminal as escape sequences.
    print(f"Run {call.name} {call.args!r}? [y/N] ", end="", flush=True)
    answer = await asyncio.to_thread(sys.stdin.readline)
    return "approve" if answer.strip().lower() == "y" else "deny"


async def main(model: str, prompt: str) -> int:
    timeline = Timeline()

    def show(record: Record) -> None:
        if line := timeline.line(record):
            print(line)

    # The default tools are a shell and apply_patch. There is no sandbox, so each call needs approval:
    # from a PermissionRequest hook, or else from ask_user.
    session = Session(OpenAIModel(model), user=ask_user, auto_compact_token_limit=200_000)
    session.subscribe(show)
    async with session:
        end = await session.submit(prompt)
    print(f"To learn why the turn continued: turnflow why {session.log}")
    return 0 if isinstance(end, events.TurnCompleted) else 1


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(asyncio.run(main(sys.argv[1], sys.argv[2])))
