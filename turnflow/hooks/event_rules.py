"""What a host makes of one hook event."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from turnflow.classes import frozen
from turnflow.hooks.fold import Fold, first_objection_stops
from turnflow.hooks.moments import Moment

HookEvent = Annotated[str, "a host's name for a moment"]

# The JSON that a hook may print. A field is a type (`object` takes anything), a set of words or a
# nested shape. What any other field does is the host's business.
Shape = Mapping[str, "type | frozenset[str] | Shape"]


@frozen(kw_only=True)
class Consequences:
    """The words for what the host does with a hook's run. Each is a phrase within a sentence."""

    after_failure: str
    """It follows "The hook failed, so"."""
    always_failing: str
    """It follows "This hook", as the next does."""
    always_blocking: str


@frozen(kw_only=True)
class EventRules:
    moment: Moment
    stdin: tuple[str, ...]
    """The fields of stdin in the host's order. One without a value is left out."""
    matches_on: str | None = None
    """The stdin field that a matcher is tried on; None if matchers are ignored."""
    output: Shape | None = None
    """None if stdout is not read at all."""
    fold: Fold = first_objection_stops
    ends_early: bool = False
    """Whether the first effect beyond feedback decides at once. The other runs then go on unheeded."""
    plain_text: Literal["context", "ignored", "invalid"] = "ignored"
    exit_2_blocks: bool = False
    can_stop: bool = False
    """Whether `continue: false` has an effect."""
    can_fail_closed: bool = True
    """Whether `onFailure: "block"` is allowed."""
    default_timeout: float = 600
    max_timeout: int | None = None
    consequences: Consequences | None = None
    """None if nothing depends on the hook."""
    valid_answer: str | None = None
    """An example for a hook whose output the host rejects."""

    @property
    def takes_context(self) -> bool:
        specific = (self.output or {}).get("hookSpecificOutput")
        return isinstance(specific, Mapping) and "additionalContext" in specific


def spelled(event: HookEvent, separator: str) -> str:
    """`pre_tool_use` in trust keys, `pre-tool-use` in run ids."""
    return re.sub(r"\B(?=[A-Z])", separator, event).lower()
