"""The real aisuite 0.2.0, in both directions."""

import inspect

import pytest
from aisuite.agents import artifact_store as their_stores
from aisuite.agents import artifacts as theirs

import artifact_stash as ours
from tests.support.backends import ids

BIG = "large output é\n" * 2000
MESSAGES = [
    {"role": "tool", "content": BIG},
    {"role": "user", "content": [{"type": "text", "text": BIG}, {"stdout": BIG}, (BIG,)]},
]
each_store = pytest.mark.parametrize(
    "new_store",
    [
        ours.FileArtifactStore,
        ours.InMemoryArtifactStore,
        their_stores.FileArtifactStore,
        their_stores.InMemoryArtifactStore,
    ],
)


def test_we_open_list_and_delete_in_its_folder():
    store, their_store = ours.FileArtifactStore(), their_stores.FileArtifactStore()
    refs = [
        their_store.put(BIG, media_type="text/plain", metadata={"kind": "é"}),
        their_store.put(b"\0", media_type="", metadata={"score": float("inf")}),
    ]
    assert ids(store) == {ref.artifact_id for ref in refs}
    for ref in refs:
        artifact, expected = store.get(ref), their_store.get(ref)
        assert artifact.ref.to_dict() == ref.to_dict()
        assert (artifact.data, artifact.created_at) == (expected.data, expected.created_at)
        store.delete(ref)
    assert list(store.root.iterdir()) == []
    assert store.get(their_store.put(b"x", media_type=None)).data == b"x"


def test_it_opens_our_folder():
    ref = ours.FileArtifactStore().put(BIG, metadata={"kind": "log"})
    artifact = their_stores.FileArtifactStore().get(ref.uri)
    assert (artifact.text(), artifact.ref.to_dict()) == (BIG, ref.to_dict())


@each_store
@pytest.mark.parametrize(("writer", "reader"), [(ours, theirs), (theirs, ours)])
def test_each_hydrates_the_others_markers(new_store, writer, reader):
    store = new_store()
    small = writer.dehydrate_messages(MESSAGES, store)
    assert small[0]["content"]["preview"] == BIG[:4000]
    assert reader.hydrate_messages(small, store) == MESSAGES


@pytest.mark.parametrize(
    "options", [{}, {"threshold_chars": 10, "preview_chars": 4, "metadata": {"kind": "k", "n": 1}}]
)
def test_our_markers_equal_its_but_for_the_ids(options):
    value = {"stdout": BIG, "other": BIG, "files": [{"diff": "d" * 50, "patch": [BIG]}]}

    def without_ids(library):
        small = library.artifactize_value(value, ours.InMemoryArtifactStore(), **options)
        markers = library.collect_artifactized_fields(small)
        for marker in markers:
            del marker["artifact_ref"]["artifact_id"], marker["artifact_ref"]["uri"]
        return markers

    assert without_ids(ours) == without_ids(theirs) != []


@pytest.mark.parametrize(
    "name",
    [
        "dehydrate_messages",
        "hydrate_messages",
        "artifactize_value",
        "hydrate_value",
        "collect_artifactized_fields",
    ],
)
def test_signatures_and_defaults_are_its_own(name):
    def parameters(library):
        found = inspect.signature(getattr(library, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in found]

    assert parameters(ours)[: len(parameters(theirs))] == parameters(theirs)


def test_its_store_gains_verification_and_clear_errors():
    store = their_stores.FileArtifactStore()
    marker = ours.dehydrate_value(BIG, store)
    artifact_id = marker["artifact_ref"]["artifact_id"]
    (store.root / artifact_id / "data").write_text("changed")
    with pytest.raises(ours.IntegrityError):
        ours.hydrate_value(marker, store)
    store.delete(artifact_id)
    with pytest.raises(ours.ArtifactNotFoundError, match=artifact_id):
        ours.hydrate_value(marker, store)
