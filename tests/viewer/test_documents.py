"""What the server makes of one artifact: its kind, its table, its Markdown and its changes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

from artifact_stash import open_store
from artifact_stash.viewer import create_app, differences

RECORDS = json.dumps([{"n": n, "ok": False, "who": "Zoë " * 3} for n in range(400)])


@pytest.fixture
def ask():
    """Stores the data, and returns the reply of one of the page's routes about it."""
    store = open_store("memory://")
    client = TestClient(create_app(store, authorize=lambda request: True))

    def ask(route, data, params=None, **options):
        path = f"/page/{store.put(data, **options).artifact_id}/{route}"
        return client.get(path, params=params).json()

    ask.store = store
    return ask


@pytest.mark.parametrize(
    "text",
    [
        "Loading, please wait\n" + " 10%|█    | 1/10 [00:01<00:09, 1it/s]\n" * 9,
        "go: downloading x\n" + "".join(f"ok  \texample/p{n}\t0.0{n}s\n" for n in range(9)),
        "The import failed.\n\n| a | n |\n|---|---|\n| x | 1 |\n| y | 5 |\n",
        "# Helpers\n\n## Setup\n\n    def __init__(self, **options): ...\n",
        "# Install\n\n- name: web\n  image: '**x**'\n",
        "a,b\n1,2\n3,4\n",
        "diff --git a/x b/x\n@@ -1 +1 @@\n-a\n+b\n",
        "[1, 2] are the ids\n",
        '{"a": 1}\nTraceback (most recent call last):\n',
        '{"a": NaN}',
        '{"a": [1, 2',
        "42",
        "BMW sold more cars than in the year before, and so did others.\n",
        "GIF89a is the name of a format, which this text is about.\n",
        '["step", 1] done\n' * 900,
    ],
    ids=range(15),
)
def test_text_is_text_whatever_it_resembles(ask, text):
    assert ask("summary", text)["kind"] == "text"


@pytest.mark.parametrize("text", ["[]", ' {"a": 1}\r\n{"a": 2}\n', '"one\\ntwo"', "\ufeff[1]"])
def test_strict_json_is_json(ask, text):
    assert ask("summary", text)["kind"] == "json"


def test_long_json_is_json_wherever_its_start_is_cut(ask):
    assert {ask("summary", " " * n + RECORDS)["kind"] for n in range(70)} == {"json"}


def test_a_media_type_or_a_name_says_what_it_is(ask):
    assert ask("summary", "a", media_type="text/csv")["kind"] == "table"
    assert ask("summary", "b", media_type="application/ld+json")["kind"] == "json"
    assert ask("summary", "c", {"name": "notes/README.MD"})["kind"] == "markdown"
    named = ask("summary", b"d", metadata={"filename": "sales.tsv"})
    assert (named["kind"], named["extension"]) == ("table", ".tsv")
    assert ask("summary", "# e", metadata={"filename": "setup.py"})["kind"] == "text"


def test_a_quote_at_the_start_of_a_tsv_cell_hides_no_row(ask):
    rows = [[f"{n}", '"Hello' if n % 99 == 2 else "plain"] for n in range(300)]
    text = "n\tsaid\n" + "".join("\t".join(row) + "\n" for row in rows)
    assert ask("table", text) == {"header": ["n", "said"], "rows": rows, "notes": []}


@pytest.mark.parametrize("media_type", [None, "text/csv", "text/plain"])
@pytest.mark.parametrize("rows_before", [0, 9000])
def test_a_windows_1252_table_keeps_its_accents(ask, media_type, rows_before):
    data = ("Stadt;n\r\n" + "Bonn;1\r\n" * rows_before + "Köln;2\r\n").encode("cp1252")
    assert ask("table", data, media_type=media_type)["rows"][-1] == ["Köln", "2"]


def test_a_table_keeps_its_total_and_its_ragged_rows_and_tells_of_its_title(ask):
    rows = [["a", "1", "1"]] * 9 + [["b", "2", "2", "extra"], ["Total", "11", "11"]]
    found = ask("table", "Sales\nwho,n,n\n" + "".join(",".join(row) + "\n" for row in rows))
    assert (found["header"], found["rows"]) == (["who", "n", "n"], rows)
    title, ragged = found["notes"]
    assert "1 row(s) above the header" in title and "The first is number 10" in ragged


def test_a_table_of_one_column_is_a_table(ask):
    assert ask("table", "name\nAda\n") == {"header": ["name"], "rows": [["Ada"]], "notes": []}


def test_a_content_id_opens_like_any_id():
    scope = open_store("memory://").scope("a")
    own = scope.put("a,b\n1,2\n").artifact_id
    content_id = own[:-16] + "0" * 16
    client = TestClient(create_app(scope, authorize=lambda request: True))
    for route in ("summary", "text", "table", "markdown", "matches", "compare"):
        replies = [
            client.get(f"/page/{each}/{route}", params={"q": "1", "against": each})
            for each in (own, content_id)
        ]
        assert replies[1].status_code == 200 and replies[0].json() == replies[1].json()


def test_markdown_says_what_its_parser_drops(ask):
    assert ask("markdown", "> | a | b |\n> |---|---|\n> | 1 | x \\| y |\n")["notes"] == []
    (note,) = ask("markdown", "| a | b |\n|---|---|\n| 1 | `x | y` |\n")["notes"]
    assert "1 row(s)" in note and "line 3" in note
    (note,) = ask("markdown", ">" * 60 + " deep")["notes"]
    assert "nested too deep" in note


@pytest.mark.parametrize("period", [1, 7, 50_000])
def test_two_edits_among_the_most_lines_allowed_are_two_changes(ask, period):
    old = [f"{n % period}\n" for n in range(50_000)]
    new = [*old]
    new[1], new[49_990] = "first\n", "second\n"
    against = ask.store.put("".join(old)).artifact_id
    changes = ask("compare", "".join(new), {"against": against})["changes"]
    assert [(c["old_line"], c["new_line"], c["removed"], c["added"]) for c in changes] == [
        (2, 2, [old[1]], ["first\n"]),
        (49_991, 49_991, [old[49_990]], ["second\n"]),
    ]


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=30)


@given(LINES, LINES)
def test_the_changes_give_the_new_text_and_are_the_fewest(old, new):
    changes, patched = differences.between("".join(old), "".join(new)), [*old]
    for change in reversed(changes):
        start = change["old_line"] - 1
        patched[start : start + len(change["removed"])] = change["added"]
    assert patched == new

    common = [0] * (len(new) + 1)
    for line in old:
        above, common = common, [0]
        for n, other in enumerate(new):
            common.append(above[n] + 1 if line == other else max(above[n + 1], common[n]))
    assert sum(len(change["removed"]) for change in changes) == len(old) - common[-1]
