from tests.properties.oracles.claude import hooks, turns, views

ORACLES = (
    hooks.the_matching_hooks_fire,
    hooks.results_fold,
    hooks.async_hooks_decide_nothing,
    turns.the_turn_goes_on_for_its_causes,
    turns.calls_run_on_authority,
    turns.endings_have_their_consequences,
    views.the_model_sees_a_whole_history,
)
hooks_read_the_facts = views.hooks_read_the_facts
calls_run_on_authority = turns.calls_run_on_authority
