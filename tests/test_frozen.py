"""`frozen` makes what `dataclass(frozen=True)` does."""

import pickle
from dataclasses import dataclass, field, replace

import pytest

from tokenmill.frozen import frozen


@frozen
class Point:
    x: int
    y: tuple = ()
    note: str = field(default="", compare=False, repr=False)


@frozen
class Other(Point):
    pass


def test_it_compares_hashes_and_prints_as_a_dataclass_does():
    @dataclass(frozen=True)
    class Plain:
        x: int
        y: tuple = ()
        note: str = field(default="", compare=False, repr=False)

    values = [(1,), (2,), (1, (2,)), (1, (), "ignored")]
    for a in values:
        assert hash(Point(*a)) == hash(Plain(*a))
        assert repr(Point(*a)) == repr(Plain(*a)).replace(Plain.__qualname__, "Point")
        assert [Point(*a) == Point(*b) for b in values] == [Plain(*a) == Plain(*b) for b in values]
    assert Point(1) != Other(1) and Point(1) != (1, ())
    assert pickle.loads(pickle.dumps(replace(Point(1), x=2))) == Point(2)
    with pytest.raises(TypeError):
        hash(Point(1, []))


def test_a_class_keeps_its_own_methods():
    @frozen
    class Named:
        name: str

        def __repr__(self):
            return self.name

    assert repr(Named("mine")) == "mine"
