import json

import pytest
from click.testing import CliRunner

from artifact_stash import open_store
from artifact_stash.cli import main
from tests.support.backends import backend_at, folder_of, write


@pytest.fixture
def log():
    store = open_store("store")
    store.scope("user-2/a").put("no errors\nhere\n")
    store.put(b"\x89PNG\r\n\x1a\nERROR", media_type="image/png")
    text = "ok\r\n\x1b[31mERROR\x1b[0m a.b ERROR\tx\x07\r\nERRORS: aXb\r\n"
    return store.scope("user-1/a").put(text.encode())


def grep(*arguments):
    done = CliRunner().invoke(main, ["grep", "--store", "store", *arguments])
    return done.exit_code, done.stdout.splitlines()


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (["ERROR"], ["ID:ERROR a.b ERROR\tx\\x07", "ID:ERRORS: aXb"]),
        (["-nh", "^ok$"], ["1:ok"]),
        (["-c", "a.b"], ["ID:2"]),
        (["-cF", "a.b"], ["ID:1"]),
        (["-cw", "ERROR"], ["ID:1"]),
        (["-c", "-m1", "-E", "ok|ERROR"], ["ID:1"]),
        (["-cF", "-e", "ok", "-e", "a.b"], ["ID:2"]),
        (["-il", "--scope-prefix", "user-1/", "error"], ["ID"]),
        (["-q", "--scope", "user-1/a", "ok"], []),
    ],
)
def test_it_has_greps_habits(log, arguments, lines):
    assert grep(*arguments) == (0, [line.replace("ID", log.artifact_id) for line in lines])


def test_a_match_stays_within_its_line(log):
    assert grep(r"errors\s+here") == (1, [])
    assert grep("-hn", "^[^E]+", "--scope", "user-2/a") == (0, ["1:no errors", "2:here"])


def test_json_names_the_scope(log):
    (line,) = grep("--json", "aXb")[1]
    found = {"artifact_id": log.artifact_id, "line": 3, "text": "ERRORS: aXb", "scope": "user-1/a"}
    assert json.loads(line) == found


def test_a_failure_is_never_taken_for_no_match(log):
    assert grep("absent") == (1, [])
    for arguments in (["("], ["x", "--scope", "typo"], ["x", "--store", "typo"], [], ["-v", "x"]):
        assert grep(*arguments)[0] == 2
    write(backend_at("store"), f"{folder_of(log)}/data", b"damaged")
    assert grep("-h", "here") == (2, ["here"])
