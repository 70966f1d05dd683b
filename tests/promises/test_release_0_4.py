"""What release 0.4 stored without a framework still opens and goes on."""

from artifact_stash import open_store
from artifact_stash.integrations import Codec, StateSaver, load_state, owners, save_state
from artifact_stash.maintenance import trim_scope
from tests.promises import stored
from tests.promises.test_release_0_3 import thread_in, with_next_message

ERASED, OTHER = "5eed0001", "5eed0002"


def open_fixture(name):
    """Return a copy's folder, its saved values and their digests."""
    folder = stored.copy_fixture(f"release-0.4/{name}")
    return folder, *(stored.read_json(folder / file) for file in ("saved.json", "expected.json"))


def test_saved_state_of_every_form_loads():
    folder, saved, expected = open_fixture("state")
    scope = thread_in(folder)
    assert stored.names_any(saved["turn 30"], stored.blocks_longer_than(scope, 20))
    assert stored.names_any(saved["index"], stored.index_blocks(scope))
    assert stored.names_any(saved["text"], stored.artifacts_of_kind(scope, "part"))

    loaded = {name: load_state(value, thread_in(folder)) for name, value in saved.items()}
    assert {name: stored.digest(value) for name, value in loaded.items()} == expected


def test_saved_state_goes_on_with_its_blocks_and_outlives_gc_and_a_trim():
    folder, saved, expected = open_fixture("state")
    longer = with_next_message(load_state(saved["turn 30"], thread_in(folder)))
    earlier_blocks = stored.blocks_longer_than(thread_in(folder), 20)
    roots = [saved["index"], save_state(longer, thread_in(folder))]
    assert stored.names_any(roots[1], earlier_blocks)

    stored.check_gc_and_verify(open_store(folder / "store"), folder, keep_refs=roots)
    assert trim_scope(thread_in(folder), lambda: roots, dry_run=False).artifact_ids
    assert stored.digest(load_state(roots[0], thread_in(folder))) == expected["index"]
    assert load_state(roots[1], thread_in(folder)) == longer


def test_a_save_under_a_tombstone_takes_a_new_owner():
    folder, _, _ = open_fixture("stopped-erasure")
    for owner in (ERASED, OTHER):
        draft = StateSaver().draft(["More. " * 9000], thread_in(folder))
        draft.finish(owner)
        assert (draft.owner == owner) == (owner == OTHER)


def test_a_stopped_erasure_is_finished_by_its_own_database():
    folder, saved, expected = open_fixture("stopped-erasure")
    store = open_store(folder / "store")
    (epoch,) = folder.glob("store/scopes/*/epoch.json")
    token = stored.read_json(epoch)["token"]
    assert owners.tend_tombstones(store, "another database") == []
    assert owners.tend_tombstones(store, "the first database") == ["thread"]

    erasure = owners.Erasure(scope := store.scope("thread"), "the first database")
    erasure.survey()
    assert erasure.finish() == 0
    assert {scope.stat(entry).ref.metadata["owner"] for entry in scope.list()} == {OTHER}
    assert stored.digest(load_state(saved[OTHER], thread_in(folder))) == expected[OTHER]
    assert not epoch.exists() or stored.read_json(epoch)["token"] != token


class Bytes(Codec):
    is_binary = True
    dump = load = staticmethod(bytes)


def test_an_envelope_that_names_parts_for_prefetching_loads():
    folder, saved, expected = open_fixture("prefetched")
    saved["data"] = bytes.fromhex(saved["data"])
    parts = stored.artifacts_of_kind(thread_in(folder), "part")
    assert len(parts) == 2 and all(part in saved["value"] for part in parts)
    (items,) = StateSaver(Bytes()).load([saved], thread_in(folder))
    assert stored.digest(items) == expected
