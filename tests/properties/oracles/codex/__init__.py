from tests.properties.oracles.codex import hooks, turns, views

ORACLES = (
    hooks.the_matching_hooks_fire,
    hooks.results_fold,
    hooks.each_agent_has_eight_async_slots,
    hooks.only_closing_kills_what_no_turn_awaits,
    hooks.async_results_are_drained,
    turns.the_turn_goes_on_for_its_causes,
    turns.calls_run_on_authority,
    turns.endings_have_their_consequences,
    turns.work_is_cut_short_only_for_cause,
    turns.awaiting_is_honoured,
    views.the_model_sees_a_whole_history,
)
hooks_read_the_facts = views.hooks_read_the_facts
calls_run_on_authority = turns.calls_run_on_authority
