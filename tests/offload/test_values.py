"""Values that are more than JSON."""

import dataclasses
import json
import os
import platform
import tracemalloc
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from artifact_stash import dehydrate_value, hydrate_value

BIG = "large output\n" * 40_000


class Span(tuple):
    def __new__(cls, start, text):
        span = super().__new__(cls, (start, text))
        span.note = "kept"
        return span


class Doubling(tuple):
    def __new__(cls, items):
        return super().__new__(cls, [item * 2 for item in items])


@pytest.mark.parametrize("options", [{}, {"compact": True}, {"max_bytes": 9000}])
def test_tuples_with_their_own_constructors_come_back_equal(spy, options):
    scope = spy.store().scope("a")
    small = [platform.uname(), os.stat("."), Span(1, "a"), Doubling([1, "a"])]
    large = [Span(1, BIG), Doubling([[1], BIG]), platform.uname()._replace(node=BIG)]
    result = dehydrate_value(small + large, scope, **options)
    assert all(ours is theirs for ours, theirs in zip(result, small, strict=False))
    assert len(json.dumps(result)) < 20_000
    restored = hydrate_value(result, scope)
    assert restored == small + large and restored[4].note == "kept"
    assert [*map(type, restored)] == [*map(type, small + large)]


def test_a_cycle_is_refused_at_its_first_turn(spy):
    value = {"rows": [{"n": str(n)} for n in range(50_000)]}
    value["self"] = value
    tracemalloc.start()
    with pytest.raises(ValueError, match="holds itself at self"):
        dehydrate_value(value, spy.store())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000_000


def plain(value):
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump()
    return vars(value) if dataclasses.is_dataclass(value) else str(value)


def test_default_converts_objects_and_without_it_each_type_warns_once(spy, caplog):
    class Reply(pydantic.BaseModel):
        text: str

    @dataclasses.dataclass
    class Run:
        reply: Reply
        day: date

    run = Run(Reply(text=BIG), date(2026, 1, 2))
    for _ in range(2):
        assert dehydrate_value([run, run, run.reply, run.day], spy.store())[0] is run
    assert [record.getMessage()[:42] for record in caplog.records] == [
        "Nothing inside a Run is offloaded, as at [",
        "Nothing inside a Reply is offloaded, as at",
    ]
    assert "default=" in caplog.text
    small = dehydrate_value([run, run], spy.store(), default=plain)
    assert len(json.dumps(small)) < 10_000
    assert hydrate_value(small, spy.store()) == [{"reply": {"text": BIG}, "day": "2026-01-02"}] * 2


@pytest.mark.parametrize("odd", [date(2026, 1, 2), Decimal("1.5")])
def test_max_bytes_names_the_place_of_what_json_cannot_hold(spy, odd):
    value = {"rows": [{"at": odd}] * 1000}
    with pytest.raises(TypeError, match=r"at rows\[0\]\.at .*default="):
        dehydrate_value(value, spy.store(), max_bytes=900)
    assert spy.calls == []
    small = dehydrate_value(value, spy.store(), max_bytes=900, default=str)
    assert hydrate_value(small, spy.store()) == {"rows": [{"at": str(odd)}] * 1000}


@pytest.mark.parametrize(
    "default", [lambda o: o, lambda o: [o], lambda o: object(), lambda o: [object()]]
)
def test_a_default_that_never_ends_is_refused(spy, default):
    with pytest.raises(ValueError, match=r"never ends|deep"):
        dehydrate_value([object()], spy.store(), default=default)
