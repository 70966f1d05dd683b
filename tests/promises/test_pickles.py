"""A store that a task queue holds as a pickle still opens after an upgrade."""

import pickle
import pkgutil
from pathlib import Path


def test_the_first_releases_pickles_open():
    store, scope = pickle.loads(Path(__file__).with_name("first-release.pickle").read_bytes())
    assert (scope.name, store.get(scope.put("x")).text()) == ("a", "x")


def test_the_second_releases_pickles_open():
    """They name every public class and function by the module that then held it."""
    found = pickle.loads(Path(__file__).with_name("second-release.pickle").read_bytes())
    assert len(found["names"]) > 70
    for label, value in found["names"].items():
        assert value is pkgutil.resolve_name(label)
    assert found["scope"].get(found["scope"].put("x")).text() == "x"
    store, ref = found["memory"]
    files, version = found["files"]
    assert (store.get(ref).text(), files.stat("f")) == ("kept", version)
    assert isinstance(found["error"], KeyError) and found["url"].options == {"region": "x"}
    assert repr(found["s3"]) == "<Store s3://bucket/p>"
    assert found["partial"]("x" * 30_000, store)["type"] == "artifact_ref"
