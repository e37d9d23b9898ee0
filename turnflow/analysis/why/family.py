"""Adds to a session the subagents that have files of their own, and their subagents in turn."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from turnflow.analysis.why.explanation import Explanation, why
from turnflow.analysis.why.ledger import AgentCosts
from turnflow.analysis.why.links import SubagentFinder, subagent_folder_files
from turnflow.analysis.why.listeners import Choice
from turnflow.analysis.why.overview import SessionOverview
from turnflow.errors import TurnflowError


def explain_briefly(file: Path, *, cache: bool = False) -> Explanation:
    return why(file, listener=Choice(), cache=cache)


def add_subagents(explanation: Explanation, explain: Callable[[Path], Explanation] = explain_briefly) -> None:
    if explanation.path is None:
        return
    family = SessionOverview(list(explanation.session.agents))
    known = {agent.agent for agent in family.agents} | {
        explanation.opening and explanation.opening.session_id
    }
    seen = {explanation.path.resolve()}
    parents, finder = deque(family.agents), SubagentFinder()

    def add(file: Path) -> None:
        if (real := file.resolve()) not in seen:
            seen.add(real)
            if (child := _read(file, family, explain)) and child.agent not in known:
                known.add(child.agent)
                family.agents.append(child)
                parents.append(child)

    # Claude Code also starts agents that no call in the parent's file names.
    for file in subagent_folder_files(explanation.path):
        add(file)
    while parents:
        parent = parents.popleft()
        for child in dict.fromkeys(parent.children):
            if child not in known and parent.path:
                if found := finder.find(parent.path, child):
                    add(found)
                else:
                    known.add(child)
                    family.missing_subagents.append(child)
    explanation.session = family


def _read(file: Path, family: SessionOverview, explain: Callable[[Path], Explanation]) -> AgentCosts | None:
    try:
        child = explain(file)
    except (TurnflowError, OSError) as error:
        family.unread.append((file, str(error).removeprefix(f"{file}: ")))
        return None
    if child.problems:
        line, problem = child.problems[0]
        family.unread.append((file, f"line {line}: {problem}"))
    spent = child.session.main
    spent.agent = (child.opening and child.opening.session_id) or file.name
    return spent
