"""Dehydrating and hydrating."""

import collections
import copy
import dataclasses
import json

import pytest
from aisuite.agents import artifact_store as aisuite
from hypothesis import given
from hypothesis import strategies as st

from artifact_stash import (
    ArtifactNotFoundError,
    BackendError,
    InMemoryArtifactStore,
    IntegrityError,
    UnsupportedError,
    artifactize_value,
    collect_artifactized_fields,
    dehydrate_messages,
    dehydrate_value,
    hydrate_messages,
    hydrate_value,
)
from tests.support.backends import ids, write

BIG = "large output\n" * 2000
Point = collections.namedtuple("Point", "x y")


def size(value):
    return len(json.dumps(value))


def test_large_values_anywhere_are_offloaded_and_restored_with_their_types(store):
    value = {
        "content": [{"text": BIG}, {"image_url": {"url": "data:image/png;base64," + "A" * 50_000}}],
        "tool_calls": [{"function": {"arguments": json.dumps({"content": BIG})}}],
        "more": (BIG + "\udcff", [b"\0\xff", b""], Point(1, BIG), collections.OrderedDict(a=BIG)),
        7: ["x" * 20_000, None, 1.5],
    }
    before = copy.deepcopy(value)
    small = dehydrate_value(value, store)
    markers = collect_artifactized_fields(json.loads(json.dumps(small)))
    assert len(markers) == 8 and len(ids(store)) == 6
    assert markers[0].keys() == {"type", "preview", "artifact_ref"}
    assert markers[0]["preview"] == BIG[:4000]
    assert repr(hydrate_value(small, store)) == repr(value) == repr(before)


def test_many_small_rows_fit_max_bytes(store):
    value = {"status": "ok", "rows": [{"id": n, "name": f"row {n}"} for n in range(50_000)]}
    small = dehydrate_value(value, store, max_bytes=8000)
    assert size(small) <= 8000
    assert (small["status"], small["rows"]["as"], len(ids(store))) == ("ok", "json", 1)
    assert small["rows"]["preview"].startswith('[{"id":0,')
    assert hydrate_value(small, store) == value


def test_previews_shrink_before_subtrees_go(spy):
    small = dehydrate_value([BIG, BIG + "é"], spy.store(), max_bytes=2000)
    assert 1990 < size(small) <= 2000
    assert all("as" not in marker and marker["preview"] for marker in small)


def test_a_subtree_keeps_its_inner_markers(spy):
    store = spy.store()
    value = [dehydrate_value("earlier" + BIG, store), BIG, b"\xff", *range(2000)]
    small = dehydrate_value(value, store, max_bytes=600)
    assert small["as"] == "json" and len(ids(store)) == 4
    first, second = hydrate_value([small, small], store)
    assert first == second == ["earlier" + BIG, *value[1:]] and first is not second


@pytest.mark.parametrize(
    ("value", "options"),
    [
        ([BIG], {"max_bytes": 100}),
        ([BIG, tuple(range(5000))], {"max_bytes": 2000}),
        (dict.fromkeys(range(5000), 0), {"max_bytes": 2000}),
        ("x", {"max_bytes": 9000, "on_error": "inline"}),
        ("x", {"on_error": "ignore"}),
        ("x", {"threshold_chars": -1}),
    ],
)
def test_what_cannot_be_done_raises_before_anything_is_stored(spy, value, options):
    with pytest.raises(ValueError):
        dehydrate_value(value, spy.store(), **options)
    assert spy.calls == []


def nested(depth, leaf):
    for _ in range(depth):
        leaf = [leaf]
    return leaf


def test_cycles_and_deep_nesting_are_refused_before_anything_is_stored(spy):
    store, cycle = spy.store(), [BIG]
    cycle.append({"again": cycle})
    for value, message in [(cycle, r"itself at \[1\]\.again"), ([BIG, nested(200, 1)], "200")]:
        with pytest.raises(ValueError, match=message):
            dehydrate_value(value, store)
    assert spy.calls == []
    deepest = nested(200, BIG)
    for bound in (None, 900, 500):
        assert hydrate_value(dehydrate_value(deepest, store, max_bytes=bound), store) == deepest


def test_a_dehydrated_value_is_unchanged_and_stores_nothing(spy):
    store = spy.store()
    small = dehydrate_value({"a": BIG}, store)
    spy.calls.clear()
    again = dehydrate_value(small, store, threshold_chars=10)
    assert again == small and again["a"] is not small["a"] and spy.calls == []


@pytest.mark.parametrize("without", ["artifact_id", "uri", "media_type", "size_bytes", "metadata"])
def test_a_dict_that_only_resembles_a_marker_is_data(spy, without):
    store = spy.store()
    ref = {name: item for name, item in store.put("x").to_dict().items() if name != without}
    value = {"type": "artifact_ref", "artifact_ref": ref, "preview": BIG}
    small = dehydrate_value(value, store)
    assert small["preview"]["type"] == "artifact_ref"
    assert hydrate_value(small, store) == hydrate_value(value, store) == value


def test_an_unknown_kind_of_marker_is_unsupported(spy):
    marker = dehydrate_value(BIG, spy.store())
    for kind in ("pickle", "text", None, []):
        with pytest.raises(UnsupportedError):
            hydrate_value({**marker, "as": kind}, spy.store())


def test_a_missing_artifact_gives_its_id_and_place_or_a_marked_preview(store):
    small = dehydrate_value({"turns": [BIG + "kept", {"out": BIG}]}, store)
    lost = small["turns"][1]["out"]["artifact_ref"]["artifact_id"]
    store.delete(lost)
    with pytest.raises(ArtifactNotFoundError, match=rf"{lost}.*turns\[1\]\.out"):
        hydrate_value(small, store)
    assert hydrate_value(small, store, on_missing="preview")["turns"] == [
        BIG + "kept",
        {"out": f"[{lost} is missing; preview only]\n{BIG[:4000]}"},
    ]


def test_damage_and_outages_never_become_previews(spy):
    marker = dehydrate_value(BIG, spy.store())
    write(spy, f"{marker['artifact_ref']['artifact_id']}/data", BIG.upper().encode())
    with pytest.raises(IntegrityError):
        hydrate_value(marker, spy.store(), on_missing="preview")
    spy.fail("read")
    with pytest.raises(BackendError):
        hydrate_value(marker, spy.store(), on_missing="preview")


def test_a_failed_put_raises_or_keeps_the_value_inline(spy, caplog):
    spy.fail("write", "metadata.json")
    value = {"text": BIG, "bytes": (b"x",)}
    with pytest.raises(BackendError):
        dehydrate_value(value, spy.store())
    assert dehydrate_value(value, spy.store(), on_error="inline") == value
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 2


def test_only_the_content_of_messages_is_offloaded(spy):
    store = spy.store()
    messages = [
        {"role": "user", "content": [{"type": "text", "text": BIG}, b"bytes stay"]},
        {"role": "assistant", "tool_calls": [{"content": BIG}]},
        {"role": "tool", "content": BIG},
    ]
    small = dehydrate_messages(messages, store)
    assert small[1] == messages[1] and small[0]["content"][1] == b"bytes stay"
    assert len(collect_artifactized_fields(small)) == 2
    assert hydrate_messages(small, store) == messages


def test_no_store_passes_a_copy_through():
    messages = [{"content": BIG}]
    helpers = [dehydrate_value, hydrate_value, artifactize_value]
    for helper in [*helpers, dehydrate_messages, hydrate_messages]:
        result = helper(messages, artifact_store=None)
        assert result == messages and result[0] is not messages[0]


class Verbose(aisuite.InMemoryArtifactStore):
    """A store whose refs are longer than ours."""

    def put(self, data, **options):
        return dataclasses.replace(super().put(data, **options), uri="x" * 300)


STORES = st.sampled_from(
    [
        InMemoryArtifactStore,
        lambda: InMemoryArtifactStore().scope("s"),
        aisuite.InMemoryArtifactStore,
        Verbose,
    ]
)
letters = st.text(st.characters() | st.sampled_from('\ud83d\ude00"\\\n'), max_size=8)
texts = st.builds(lambda text, times: text * times, letters, st.sampled_from([1, 1, 30, 300]))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
json_values = st.recursive(
    scalars, lambda v: st.lists(v) | st.dictionaries(texts, v), max_leaves=25
)
values = st.recursive(
    json_values | st.binary(),
    lambda v: st.lists(v) | st.lists(v).map(tuple) | st.dictionaries(letters | st.integers(), v),
    max_leaves=10,
)


@given(values, STORES, st.integers(0, 600), st.integers(0, 600))
def test_any_value_round_trips(value, new_store, threshold, preview):
    store, before = new_store(), repr(value)
    small = dehydrate_value(value, store, threshold_chars=threshold, preview_chars=preview)
    json.dumps(small)
    assert repr(hydrate_value(small, store)) == before == repr(value)


@given(json_values, STORES, st.integers(800, 5000), st.integers(0, 3000))
def test_any_json_fits_max_bytes(value, new_store, bound, threshold):
    store = new_store()
    small = dehydrate_value(value, store, max_bytes=bound, threshold_chars=threshold)
    assert size(small) <= bound
    assert repr(hydrate_value(small, store)) == repr(value)


@given(values, STORES, st.integers(0, 5000))
def test_any_value_fits_max_bytes_or_raises(value, new_store, bound):
    store = new_store()
    try:
        small = dehydrate_value(value, store, max_bytes=bound)
    except ValueError as error:
        assert "cannot be made to fit" in str(error)
    else:
        assert size(small) <= bound
        assert repr(hydrate_value(small, store)) == repr(value)


@given(json_values, STORES, st.integers(0, 600))
def test_a_threshold_below_the_preview_never_makes_it_larger(value, new_store, threshold):
    assert size(dehydrate_value(value, new_store(), threshold_chars=threshold)) <= size(value)


@given(st.lists(st.fixed_dictionaries({"role": letters}, optional={"content": values})), STORES)
def test_any_messages_round_trip(messages, new_store):
    store = new_store()
    small = dehydrate_messages(messages, store, threshold_chars=20, preview_chars=5)
    assert repr(hydrate_messages(small, store)) == repr(messages)
    assert all("as" not in marker for marker in collect_artifactized_fields(small))


def test_a_store_that_is_no_store_is_refused_at_once():
    for call in (
        lambda: dehydrate_value("small", "./folder", on_error="inline"),
        lambda: hydrate_value(InMemoryArtifactStore(), {"swapped": 1}),
    ):
        with pytest.raises(TypeError, match="open_store"):
            call()
