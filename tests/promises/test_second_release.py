"""The second release itself, from second-release.zip, beside this one."""

import json
import pickle
from pathlib import Path

import pytest

from artifact_stash import NamedArtifacts, dehydrate_value, hydrate_value, open_store
from artifact_stash.maintenance import verify_artifacts
from tests.support.histories import history, source
from tests.support.pages import run
from tests.support.releases import release
from tests.support.values import nested

pytestmark = pytest.mark.processes

VALUE = {
    "messages": history(300),
    "text": json.dumps(history(20), indent=1),
    "files": {f"{n}.py": source(n, 900) for n in range(40)},
    "$": [{"$": 1}, source(0, 50_000)],
}


@pytest.fixture
def second():
    return release("second")


@pytest.mark.parametrize(("name", "says"), [("quickstart", "exactly"), ("agent_loop", "3 calls")])
def test_its_examples_run_unchanged(second, name, says):
    assert says in run(f"second/examples/{name}.py")


@pytest.mark.parametrize("url", ["store", "store?compression=zstd"])
def test_each_release_reads_the_others_compact_snapshots(second, url):
    command = ["-m", "artifact_stash"]
    Path("run.json").write_text(json.dumps(VALUE))
    second(
        *command, "dehydrate", "run.json", "-o", "a", "--compact", "--scope", "a", "--store", url
    )
    assert hydrate_value(json.loads(Path("a").read_text()), open_store(url).scope("a")) == VALUE
    small = dehydrate_value(VALUE, open_store(url).scope("b"), compact=True)
    Path("small.json").write_text(json.dumps(small))
    assert json.loads(second(*command, "hydrate", "small.json", "--store", url)) == VALUE
    second(*command, "verify", "--trace", "small.json", "--store", url)
    assert verify_artifacts(open_store(url)).damaged == {}


def test_both_releases_save_one_name_in_turn(second):
    files = NamedArtifacts(open_store().scope("a"))
    files.save("notes", "zero")
    save = "from artifact_stash import *; f = NamedArtifacts(open_store().scope('a'))"
    assert second("-c", f"{save}; print(f.save('notes', f.load('notes').data + b'!'))") == "1\n"
    assert (files.load("notes").text(), files.save("notes", "two")) == ("zero!", 2)


def test_it_opens_this_releases_pickles_of_stores_and_refs(second):
    scope = open_store("store?compression=zstd").scope("a")
    bucket = open_store("s3://bucket/p?endpoint_url=http://127.0.0.1:1")
    Path("job").write_bytes(pickle.dumps((scope, scope.put("x"), bucket)))
    job = "import pickle; s, r, b = pickle.load(open('job', 'rb')); print(s.get(r).text(), b)"
    assert second("-c", job) == "x <Store s3://bucket/p>\n"


@pytest.mark.parametrize("kind", ["wider dict", "wide node", "long list"])
def test_deep_nesting_loads_whichever_release_saved_it(second, kind):
    Path("deep.json").write_text(json.dumps(value := nested([kind], 120, "leaf")))
    second("-m", "artifact_stash", "dehydrate", "deep.json", "-o", "a", "--compact", "--scope", "a")
    assert hydrate_value(json.loads(Path("a").read_text()), open_store()) == value
    Path("b").write_text(json.dumps(dehydrate_value(value, open_store().scope("b"), compact=True)))
    assert json.loads(second("-m", "artifact_stash", "hydrate", "b")) == value
