"""Objects to bytes and back. Loading builds plain values and turnflow's own classes, and nothing else."""

import io
import pickle
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any

from turnflow.hosts import HOSTS
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.machines import DECIDED, OBSERVED, Machines

_OUR_PACKAGES = tuple(
    f"turnflow.{name}."
    for name in (
        *("hooks", "lifecycle", "sources.claude", "sources.codex", "sources.recorded", "sources.streams"),
        *("analysis.why", "analysis.verify", "analysis.scan.summary", "analysis.replay", "analysis.walk"),
        *("sources.assembler", "sources.traces", "sources.emitter", "sources.problems", "sources.recent"),
        *("sources.kinds", "log.reader"),
    )
)
"""None of their classes starts a program or writes a file."""
_PLAIN_NAMES = {
    "builtins": ("dict", "int", "list", "set"),
    "collections": ("Counter", "defaultdict", "deque"),
    "array": ("array", "_array_reconstructor"),
    __name__: ("_shared", "_method"),
}
_SHARED: dict[str, object] = {"decided": DECIDED, "observed": OBSERVED, "hosts": HOSTS}
"""These and the hosts hold code, and are compared by identity. A snapshot only names them."""


def dump(value: object) -> list[bytes]:
    """The first part holds the objects. The others are the buffers that they set apart, to be stored once."""
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    pickler = pickle.Pickler(stream, protocol=5, buffer_callback=buffers.append)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(value)
    return [stream.getvalue(), *map(bytes, buffers)]


def load(parts: Sequence[bytes]) -> Any:
    return _Loader(io.BytesIO(parts[0]), buffers=parts[1:]).load()


def copied(value: object) -> Any:
    return load(dump(value))


class _Loader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name in _PLAIN_NAMES.get(module, ()):
            return super().find_class(module, name)
        if _is_ours(module):
            found = vars(sys.modules.get(module) or import_module(module)).get(name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a snapshot")


def _is_ours(module: str) -> bool:
    return f"{module}.".startswith(_OUR_PACKAGES)


def _shared(name: Any) -> object:
    return _SHARED.get(name) or HOSTS[name]


def _method(owner: object, name: str) -> MethodType:
    function = getattr(type(owner), name)
    if not (isinstance(function, FunctionType) and _is_ours(function.__module__)):
        raise pickle.UnpicklingError(f"the method {name} has no place in a snapshot")
    return MethodType(function, owner)


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    type(HOSTS): lambda _: (_shared, ("hosts",)),
    Host: lambda host: (_shared, (host.name,)),
    Machines: lambda machines: (_shared, ("decided" if machines is DECIDED else "observed",)),
    MethodType: lambda method: (_method, (method.__self__, method.__name__)),
}
