"""The names under which a step is counted if it may be worth a finding. They key `Costs.accounts`."""

from turnflow.hooks.event_rules import HookEvent

ANY = "any"
"""Each step that is in another account, once."""
FAILED_CALLS = "failed_calls"
REPEATED_CALLS = "repeated_calls"
POLLING = "polling"
FUTILE_COMPACTIONS = "futile_compactions"
UNPROMPTED_TURNS = "turns:"
"""What started the turns follows this."""
UNASKED_STEPS = "steps:"
"""The kind of cause follows this."""
CACHE_MISS = "miss:"
"""What came before the miss follows this. Such an account holds only the tokens that were sent again."""


def of_hook(event: HookEvent, hook: str | None) -> str:
    """The steps that a hook's blocks set off, with their tool calls."""
    return f"hook:{event}:{hook or ''}"
