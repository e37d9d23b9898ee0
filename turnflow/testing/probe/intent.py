"""What a hook meant by an answer that its host did not take."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from turnflow.analysis.doctor.advice import Deed, Remedy, deeds_of, remedies_for
from turnflow.hooks.moments import CALL_GUARDS, STOPS
from turnflow.testing.result import HookRun

# The text may be no JSON at all, so these go by its look. They know other agents' words too.
_SIGNS: dict[Deed, str] = {
    "stopped": r"continue:false",
    "blocked": r"(?:decision|behavior|permission|action):(?:deny|block|reject)|(?:block|deny):true"
    r"|(?:ok|allow):false|followup_message:\w",
    "asked": r"(?:decision|behavior|permission):(?:ask|defer)",
    "allowed": r"(?:decision|behavior|permission):(?:allow|approve)",
    "rewrote": r"updated(?:Input|\w*Output):",
    "added context": r"(?:additional_?context|feedback):[^,}]",
}


def meant_by(run: HookRun) -> set[Deed]:
    """Empty if it meant to let things be."""
    if run.exit_code == 2:
        return {"blocked"}
    text = re.sub(r"""[\s"']""", "", _answer_of(run))
    meant = {deed for deed, sign in _SIGNS.items() if re.search(sign, text, re.IGNORECASE)}
    if run.moment in STOPS and "allowed" in meant:
        # Whatever else it says, a hook that approves of the stop must not be told to block it.
        return set()
    is_prose = bool(text) and "{" not in text
    if is_prose and not meant and run.moment not in STOPS | CALL_GUARDS:
        return {"added context"}
    return meant


def remedies_keeping_intent(run: HookRun) -> tuple[Remedy, ...]:
    if run.moment in STOPS and run.exit_code == 0 and "{" not in _answer_of(run) and not meant_by(run):
        advice = "To let the turn end, print nothing, or show the text to the user as systemMessage"
        return (Remedy(advice, json.dumps({"systemMessage": "..."})),)
    return (*_its_own_answer(run), *remedies_for(run.event, meant_by(run)))


def _its_own_answer(run: HookRun) -> Iterator[Remedy]:
    """The JSON may be right, and only stand among other text or on the wrong stream."""
    text = _answer_of(run)
    with suppress(ValueError, RecursionError):
        answer = json.dumps(json.JSONDecoder().raw_decode(text, text.index("{"))[0])
        verdict = run.host.interpret(run.handler, 0, answer, "")
        if deeds := deeds_of(verdict):
            yield Remedy("Print its JSON alone on stdout, and exit 0", answer, deeds)


def _answer_of(run: HookRun) -> str:
    return run.stdout.strip() or run.stderr.strip() * run.stderr.lstrip().startswith("{")
