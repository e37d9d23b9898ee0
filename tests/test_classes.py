"""`turnflow.classes` makes classes that behave as those of `attrs` do."""

from itertools import product

import attrs
import pytest

from turnflow import classes


def behaviour(decorate):
    @decorate
    class Base:
        name: object = ""
        hidden: int = attrs.field(default=0, repr=False)
        ignored: int = attrs.field(default=0, eq=False)

    @decorate
    class Derived(Base):
        more: int = 0

    loop = []
    loop.append(Base(name=loop))
    values = [Base(), Base(), Base(name="a"), Base(hidden=1), Base(ignored=1), Derived(), Derived(more=1)]
    return {
        "shown": [repr(each) for each in (*values, loop[0])],
        "equal": [(one == other, one != other) for one, other in product([*values, None], repeat=2)],
        "distinct": Base.__hash__ and len(set(values)),
    }


@pytest.mark.parametrize("options", [{}, {"eq": False}, {"kw_only": True}, {"slots": False}])
@pytest.mark.parametrize("name", classes.__all__)
def test_classes_compare_hash_and_print_as_with_attrs(name, options):
    ours, theirs = (getattr(module, name)(**options) for module in (classes, attrs))
    assert behaviour(ours) == behaviour(theirs)


def test_a_frozen_class_is_frozen_and_keeps_its_own_methods():
    @classes.frozen
    class Named:
        name: str

        def __repr__(self):
            return self.name

    assert repr(Named("a")) == "a"
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        Named("a").name = "b"
