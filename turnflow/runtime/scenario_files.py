"""Reads a scenario of any kind into its classes, strictly, and says where and why that fails."""

import difflib
import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
import cattrs.cols
import cattrs.gen

from turnflow.errors import InputError
from turnflow.hooks.values import MAX_NESTING, nesting, parse_exactly

MAX_SIZE = 256 * 2**20
MAX_NUMBER = 10**15

ScenarioSource = str | os.PathLike[str] | Mapping[str, Any]
_T = TypeVar("_T")


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def read_scenario(source: ScenarioSource) -> tuple[str, Any]:
    """Its name for errors, and its data. It is a file, or the same data in memory."""
    name, data = (
        ("scenario", source) if isinstance(source, Mapping) else (os.fspath(source), _read(Path(source)))
    )
    if nesting(data) > MAX_NESTING:
        raise InputError(f"{name}: it is nested more than {MAX_NESTING} deep")
    if isinstance(data, Mapping):
        if "hooks" in data:
            raise InputError(f"{name}: $.hooks: a scenario holds no hooks. Give their file with --hooks.")
        data = {key: value for key, value in data.items() if key != "$schema"}
    return name, data


def structured(name: str, data: Any, kind: type[_T]) -> _T:
    try:
        return _converter().structure(data, kind)
    except (cattrs.BaseValidationError, TypeError) as error:
        first, *more = cattrs.transform_error(error, format_exception=_explain)
        problem, _, path = first.rpartition(" @ ")
        raise InputError(
            f"{name}: {path}: {problem}" + (f" (and {len(more)} more)" if more else "")
        ) from None


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SIZE + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the scenario: {error.strerror}") from None
    if len(data) > MAX_SIZE:
        raise InputError(f"{path}: a scenario is at most {MAX_SIZE // 2**20} MiB")
    try:
        return parse_exactly(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: it is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested more than {MAX_NESTING} deep") from None
    except ValueError:
        raise InputError(f"{path}: a number in it has thousands of digits") from None


_KINDS = {str: "a string", int: "a whole number", bool: "true or false", dict: "an object", list: "a list"}


def _expect(value: Any, kind: type) -> Any:
    if type(value) is not kind and not (kind is list and isinstance(value, tuple)):
        raise TypeError(
            f"expected {_KINDS[kind]}, found {json.dumps(value, default=repr, ensure_ascii=False)[:40]}"
        )
    require(not isinstance(value, int) or abs(value) < MAX_NUMBER, "the number is too large")
    return value


@cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=True)
    for primitive in (str, int, bool):
        converter.register_structure_hook(primitive, _expect)
    converter.register_structure_hook_func(
        lambda kind: kind == dict[str, Any], lambda value, _: _expect(value, dict)
    )

    # cattrs would take a string for a list of letters, and words its own errors for programmers.
    def guarded(container: type, hook: Any) -> Any:
        return lambda value, kind: hook(_expect(value, container), kind)

    converter.register_structure_hook_factory(
        attrs.has, lambda kind: guarded(dict, cattrs.gen.make_dict_structure_fn(kind, converter))
    )
    converter.register_structure_hook_factory(
        lambda kind: _origin(kind) is tuple,
        lambda kind: guarded(list, cattrs.cols.homogenous_tuple_structure_factory(kind, converter)),
    )
    converter.register_structure_hook_func(lambda kind: _origin(kind) is Literal, _one_of)
    converter.register_structure_hook_func(
        lambda kind: _origin(kind) in (Union, UnionType),
        lambda value, kind: (
            None
            if value is None and NoneType in get_args(kind)
            else converter.structure(value, _member_for(value, kind))
        ),
    )
    return converter


def _origin(kind: Any) -> Any:
    return get_origin(kind)


def _member_for(value: Any, union: Any) -> Any:
    """The member that has the value's kind in JSON. If none does, the first says what was expected."""

    def json_kind(member: Any) -> Any:
        origin = dict if attrs.has(member) else get_origin(member) or member
        return {Literal: str, tuple: list}.get(origin, origin)

    members = get_args(union)
    return next((member for member in members if json_kind(member) is type(value)), members[0])


def _one_of(value: Any, words: Any) -> Any:
    require(value in get_args(words), f"{value!r} is not one of {', '.join(get_args(words))}")
    return value


def _explain(error: BaseException, kind: type | None) -> str:
    if isinstance(error, KeyError):
        return "this key is missing"
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        key, known = min(map(str, error.extra_fields)), list(attrs.fields_dict(error.cl))
        close = difflib.get_close_matches(key, known, n=1)
        return f'unknown key "{key}"; ' + (
            f'did you mean "{close[0]}"?' if close else f"known: {', '.join(known)}"
        )
    return str(error)
