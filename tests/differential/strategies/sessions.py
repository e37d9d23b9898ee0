"""The parts of a session that both hosts share: drawing steps, and writing them as a scenario."""

from tests.differential.plan import Move, Step

PROMPTS = ("go", "go", "fix the tests", 'say "é" & <b>', "two\nlines", "$HOME `x` \\n")
TOKEN_LIMIT = 100_000
SPARE_REPLIES = 4
# One more than Claude Code's cap on continuations, and the reply that they follow.
SPARE_REPLIES_FOR_A_LOOP = 10


def call(tool, /, **args):
    return {"call": tool, "args": args}


def move(*replies, needs=()):
    return Move(replies, frozenset(needs))


def prompt_step(dice, draw_move, opening=()):
    moves = [draw_move() for _ in dice.times(1, 4)]
    weights = {"approve": 7, "deny": 2, "cancel": 1}
    approvals = [dice.weighted(weights) for _ in dice.times(len(moves) - 1, len(moves) + 1)]
    trigger = None
    if not opening and dice.chance(20):
        when = {"at_request": dice.one(range(1, len(moves) + 2))}
        trigger = dice.one((("interrupt", when), ("steer", {"text": "also this", **when})))
    if dice.chance(5):
        moves.append(move({"error": "scripted failure"}, needs=["error"]))
    return Step(("prompt", dice.one(PROMPTS)), opening, moves, approvals, trigger)


def steps(dice, draw_move, interludes, summary, quiet_call):
    """Prompts, with other steps between them.

    Only the last prompts fill the context, so that a summary request always meets a summary.
    """
    drawn = [prompt_step(dice, draw_move)]
    for _ in dice.times(1, 2):
        if dice.chance(35):
            drawn.append(dice.one(interludes))
        drawn.append(prompt_step(dice, draw_move))
    if dice.chance(20):
        tokens = {"tokens": dice.one((TOKEN_LIMIT + 10_000, 260_000))}
        if dice.chance(50):
            drawn.append(prompt_step(dice, draw_move, (quiet_call | tokens, summary)))
        else:
            drawn.append(Step(("prompt", "fill the context"), ({"say": "full", **tokens}, summary)))
            drawn.append(prompt_step(dice, draw_move, (summary,)))
    return drawn


def needs_of(steps):
    return {need for step in steps for each in step.moves for need in each.needs}


def features_of(steps):
    """Words for what happens in the steps, by which a host draws hooks that will run."""
    features = needs_of(steps) | {step.action[0] for step in steps}
    features |= {step.trigger[0] for step in steps if step.trigger}
    features |= {"compact" for step in steps if step.opening}
    return features | {"interrupt" for step in steps if "cancel" in step.approvals}


def replies_of(moves):
    return [reply for each in moves for reply in each.replies]


def _numbered(reply, number):
    """A recorder would take a history that two equal summaries start for one that only grew."""
    return (
        reply | {"say": reply["say"].replace("_SUMMARY", f"_SUMMARY_{number}")} if "say" in reply else reply
    )


def scenario(plan):
    loops = any(hook.repeats and hook.event.endswith("Stop") for hook in plan.hooks)
    spare = range(1, 1 + (SPARE_REPLIES_FOR_A_LOOP if loops else SPARE_REPLIES))
    written = []
    for number, step in enumerate(plan.steps, 1):
        entry = dict([step.action])
        model = [*(_numbered(reply, number) for reply in step.opening), *replies_of(step.moves)]
        if "prompt" in entry:
            model += [{"say": f"done {n}"} for n in spare]
        if model:
            entry["model"] = model
        if spawns := [each for each in step.moves if "subagent" in each.needs]:
            entry["subagent"] = replies_of(spawns[0].subagent) + [{"say": f"AGENT_DONE_{n}"} for n in spare]
        if step.approvals:
            entry["approvals"] = step.approvals
        written.append(entry | dict([step.trigger] if step.trigger else []))
    # A session that has had no prompt cannot be resumed.
    while written and "prompt" not in written[0]:
        del written[0]
    return {"settings": plan.settings, "steps": written}
