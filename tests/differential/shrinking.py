"""Makes a plan smaller while it still shows a difference.

Hypothesis's own shrinker wants thousands of tries, and each try here runs two programs.
"""

from collections import deque

import attrs


def shrink(plan, build, still_differs, budget):
    """The smallest plan found with at most `budget` calls of `still_differs`, which takes a case."""
    verdicts = {repr(build(plan)): True}

    def accepts(candidate):
        case = build(candidate)
        key = repr(case)
        if key not in verdicts and len(verdicts) <= budget and case["scenario"]["steps"]:
            verdicts[key] = still_differs(case)
        return verdicts.get(key, False)

    while (smaller := _sweep(plan, accepts)) != plan:
        plan = smaller
    return plan


def _sweep(plan, accepts):
    """Try each field once, the outer ones first, since they hold the most."""
    paths = deque((field.name,) for field in attrs.fields(type(plan)))
    while paths:
        path = paths.popleft()
        value = _get(plan, path)
        if isinstance(value, list | dict):
            plan = _drop_items(plan, path, accepts)
            for index, item in enumerate(_get(plan, path)):
                if attrs.has(type(item)):
                    paths.extend((*path, index, field.name) for field in attrs.fields(type(item)))
            continue
        default = attrs.fields_dict(type(_get(plan, path[:-1])))[path[-1]].default
        if default not in (attrs.NOTHING, value) and accepts(candidate := _set(plan, path, default)):
            plan = candidate
    return plan


def _drop_items(plan, path, accepts):
    """Try without all items, then without each half, and so on down to single items."""
    whole = _get(plan, path)
    items = list(whole.items()) if isinstance(whole, dict) else whole
    size = len(items)
    while size:
        start = 0
        while start < len(items):
            rest = items[:start] + items[start + size :]
            if accepts(candidate := _set(plan, path, type(whole)(rest))):
                plan, items = candidate, rest
            else:
                start += size
        size //= 2
    return plan


def _get(value, path):
    for key in path:
        value = value[key] if isinstance(key, int) else getattr(value, key)
    return value


def _set(value, path, new):
    if not path:
        return new
    key, inner = path[0], _set(_get(value, path[:1]), path[1:], new)
    if isinstance(key, int):
        return [*value[:key], inner, *value[key + 1 :]]
    return attrs.evolve(value, **{key: inner})
