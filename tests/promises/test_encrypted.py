"""The folder `encrypted` was written by the third release, and is never written again."""

import json
import shutil
from pathlib import Path

from artifact_stash import NamedArtifacts, open_store
from artifact_stash.integrations import load_state
from artifact_stash.maintenance import verify_artifacts
from tests.support.backends import age_files
from tests.support.releases import release

FOLDER = Path(__file__).with_name("encrypted")


def test_it_opens_whole_after_the_second_release_has_passed_it_by():
    age_files(Path(shutil.copytree(FOLDER / "store", "store")), 40)
    command = "-m artifact_stash gc --older-than 1d --yes --store store"
    release("second")(*command.split())
    store = open_store("store").encrypted(bytes(range(32)))
    refs = json.loads((FOLDER / "refs.json").read_text("utf-8"))
    assert store.get(refs["unscoped"]).text() == "é line\n" * 9000
    for scope in map(store.scope, ["thread", "fork"]):
        assert scope.read(refs["bytes"], 16_383, 3) == b"\xff\0\1"
        expected = [{"n": n, "text": "é line\n" * 300} for n in range(60)]
        assert load_state(refs["state"], scope) == expected
        assert NamedArtifacts(scope).load("notes.txt", 0).text() == "first"
    assert not verify_artifacts(store).damaged
