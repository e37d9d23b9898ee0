"""Builds a space for the search from a few words. Each narrows the whole repertoire down to one concern."""

from turnflow.hooks.handler import Handler, Withheld, hook_id
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Settings
from turnflow.testing import answers as a
from turnflow.testing.exploration.space import Space
from turnflow.testing.repertoire import REPERTOIRES, Repertoire

SPECIAL = {"timeout": a.erring("timeout"), "leave": a.turning_async}


def hook(event, answers="silent", **fields):
    """`answers` are names from `OUTPUTS` or `SPECIAL`. With none it hangs, and with None it may give any."""
    given = None if answers is None else [SPECIAL.get(name) or a.printing(name) for name in answers.split()]
    return event, given, fields


def space(host, *hooks, script=(), subagent=(), steps=6, settings=(), answers=(), **bounds):
    """A step of a script is a reply, a list of them, or kinds of call with `|` between alternatives."""
    declared, outputs = [], {}
    for order, (event, given, fields) in enumerate(hooks):
        named = {"id": hook_id(event, order, "/hooks.json"), "event": event}
        if "reason" in fields:
            declared.append(Withheld(label=f"hook-{order}", **named, **fields))
        else:
            declared.append(Handler(**{"command": f"hook-{order}", **named, **fields}))
        outputs[named["id"]] = given
    opening = e.SessionOpened(
        session_id="session",
        cwd="/project",
        model="model",
        settings=Settings(**dict(settings)),
        handlers=tuple(each for each in declared if isinstance(each, Handler)),
        withheld=tuple(each for each in declared if isinstance(each, Withheld)),
        transcript_folder="/transcripts",
        spill_folder="/spills",
        host=host,
    )
    repertoire = Repertoire(
        hooks=lambda work: (
            REPERTOIRES[host].hooks(work) if outputs[work.handler.id] is None else outputs[work.handler.id]
        ),
        script=list(map(replies, script)),
        subagent_script=list(map(replies, subagent)),
        **dict(answers),
    )
    return Space(opening, repertoire, {"prompts": 1, **bounds}, steps)


def replies(step):
    if isinstance(step, str):
        return [a.replying(*kinds.split()) for kinds in step.split("|")]
    return step if isinstance(step, list) else [step]


def rulings(names):
    return [a.ruling(name) for name in names.split()]


def approvals(names):
    return [a.approving(name) for name in names.split()]


COMPACTS = {"auto_compact_token_limit": a.FULL_HISTORY}
ENDINGS = {"interrupts": 1, "closes": 1, "crashes": 1}
FAILS, RETRIES = a.failing(), a.failing(retryable=True)
