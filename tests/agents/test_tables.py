"""A cell comes back as it was written, and is a number only where a query needs one."""

import json

import pytest

from artifact_stash import InMemoryArtifactStore
from artifact_stash.agents import ArtifactToolkit

SALES = "region,qty,amount\nDACH,9,10.5\nNordics,30,4\nDACH,1,2\n"
ROWS = [{"n": n} for n in range(900)]


@pytest.fixture
def query():
    toolkit = ArtifactToolkit(InMemoryArtifactStore().scope("a"))
    return lambda text, path: toolkit.tools[2](toolkit.scope.put(text).uri, path)


def column(*cells):
    return "id,n\n" + "".join(f'r{n},"{cell}"\n' for n, cell in enumerate(cells))


def test_cells_come_back_as_they_were_written(query):
    cells = ["3.10", "12e3", "2,2", "007", "n/a", "", "5"]
    reply = query(column(*cells), "[].n")
    assert reply == {"result": cells}
    assert {type(cell) for cell in reply["result"]} == {str}


@pytest.mark.parametrize(
    ("path", "result"),
    [
        ("[?qty > `5`].qty", ["9", "30"]),
        ("[?qty > '5'].qty", ["9", "30"]),
        ("[?`9` == qty].amount", ["10.5"]),
        ("[?qty == '9'].amount", ["10.5"]),
        ("[?qty < amount].qty", ["9", "1"]),
        ("sort_by(@, &qty)[].qty", ["1", "9", "30"]),
        ("[max([].qty), min_by(@, &amount).qty]", ["30", "1"]),
        ("[sum([].amount), avg([].amount)]", [16.5, 5.5]),
        ("contains([].qty, `30`)", True),
        ("join('+', [?starts_with(region, 'D')].qty)", "9+1"),
    ],
)
def test_a_cell_is_a_number_where_one_is_needed(query, path, result):
    assert query(SALES, path) == {"result": result}


def test_a_code_among_numbers_is_found_and_never_silently_passed_over(query):
    text = column("1019", "1020A", "1021")
    assert query(text, "[?n == '1020A']") == {"result": [{"id": "r1", "n": "1020A"}]}
    assert "'1020A' in the column 'n' (row [1])" in query(text, "sum([].n)")["error"]
    for path in ("[?n > `1`]", "sort([].n)", "sum([].to_number(n))"):
        assert "'1020A'" in query(text, path)["note"]


@pytest.mark.parametrize(
    ("cell", "total"),
    [("(500)", -470), ("$1,250.50", 1280.5), ("-$5", 25), ("1 234,5 €", 1264.5), ("", 30)],
)
def test_amounts_are_added_as_people_write_them(query, cell, total):
    assert query(column("10", cell, "20"), "sum([].n)")["result"] == total


def test_different_units_are_not_added(query):
    assert "different units" in query(column("$1", "€2", "$4"), "sum([].n)")["error"]


def test_a_doubtful_reading_has_a_note(query):
    assert "decimal or thousands" in query("a;b\nx;1,234\ny;2,500\n", "sum([].b)")["note"]
    assert "decimal comma" in query(column("1", "2,2", "5"), "sum([].n)")["note"]
    assert "as text" in query(column("9 kg", "10 kg", "1 kg"), "max([].n)")["note"]
    assert query("a;b\nx;1.234\ny;2,5\n", "sum([].b)") == {"result": 1236.5}


@pytest.mark.parametrize("label", ["Total", "Total sales", "All regions", ""])
def test_a_last_row_that_is_the_sum_of_the_others_is_left_out(query, label):
    reply = query(f"{SALES}{label},40,16.5\n", "[length(@), sum([].amount)]")
    assert reply["result"] == [3, 16.5] and "left out" in reply["note"]


def test_a_company_named_total_stays(query):
    text = "company,sales\nShell,5\nBP,7\nTotal,9\n"
    assert query(text, "[].company") == {"result": ["Shell", "BP", "Total"]}
    assert query(text, "sum([].sales)")["result"] == 21
    assert query(column("1", "2", "3"), "sum([].n)") == {"result": 6}


def test_a_subtotal_that_is_counted_has_a_note(query):
    reply = query("item,n\na,1\nb,2\nSubtotal,3\nc,9\n", "sum([].n)")
    assert "'Subtotal', may be a total" in reply["note"]


@pytest.mark.parametrize(
    "text",
    [
        "| a | n |\n|:--|--:|\n| x | 1 |\n| y | 5 |\n",
        "a | n\n--- | ---\nx | 1\ny | 5\n",
        "## Title\n\n| a | n |\n|---|---|\n| x | 1 |\n| y | 5 |\n\nThat is all.\n",
        " a | n\n---+---\n x | 1\n y | 5\n(2 rows)\n",
        "+---+---+\n| a | n |\n+---+---+\n| x | 1 |\n| y | 5 |\n+---+---+\n",
    ],
)
def test_a_ruled_table_gives_its_rows(query, text):
    assert query(text, "@")["result"] == [{"a": "x", "n": "1"}, {"a": "y", "n": "5"}]


@pytest.mark.parametrize("lines", [1, 3, 40])
def test_prose_above_a_ruled_table_is_named_in_a_note(query, lines):
    prose = "Costs rose, as feared.\n\n" * min(lines, 3) + "More of it.\n" * (lines - 3)
    rows = "".join(f"| r{n} | 1,000.5 |\n" for n in range(50))
    reply = query(f"{prose}| a | n |\n|---|---|\n{rows}", "[length(@), [0]]")
    assert reply["result"] == [50, {"a": "r0", "n": "1,000.5"}]
    assert reply["note"] == f"The {lines} line(s) of text above the table are left out."


def test_prose_above_a_ruled_table_is_shortened_as_text():
    rows = "".join(f"| r{n} | {n} |\n" for n in range(5000))
    toolkit = ArtifactToolkit(InMemoryArtifactStore().scope("a"))
    excerpt = toolkit.shorten(f"The import failed.\n\n| a | n |\n|---|---|\n{rows}")
    assert "is text of 5,004 lines" in excerpt and "query_artifact" in excerpt


def test_a_ruled_table_in_a_cell_stays_in_its_cell(query):
    cell = "Look:\n| a | n |\n|---|---|\n| x | 1 |"
    assert query(f"Replies\n{column(cell, '2', '3')}", "[].n") == {"result": [cell, "2", "3"]}


def test_a_quote_that_csv_drops_has_a_note(query):
    reply = query('n,said\n1,"padded" \n2,"Hello" she said\n3,plain\n', "[].said")
    assert reply["result"] == ["padded", "Hello she said", "plain"]
    assert "does not enclose it, on line 3" in reply["note"]


def test_a_stray_quote_in_tsv_hides_no_row(query):
    text = 'n\tsaid\n1\t"Hello\n2\tplain\n3\ta 5" disk\n'
    assert query(text, "[].said") == {"result": ['"Hello', "plain", 'a 5" disk']}


@pytest.mark.parametrize(
    ("path", "result"),
    [
        ("length(result)", 900),
        ("result[-1].n", 899),
        ("result[:2].n", [0, 1]),
        ("result[?n > `897`].n", [898, 899]),
        ("max(result[].n)", 899),
        ("max_by(result, &n)", {"n": 899}),
    ],
)
@pytest.mark.parametrize("held", [json.dumps(ROWS), json.dumps(json.dumps(ROWS))], ids=[1, 2])
def test_a_path_reads_on_into_text_that_holds_json(query, held, path, result):
    twice = json.dumps({"result": held, "other": held})
    assert query(twice, path)["result"] == result


def test_text_that_holds_json_is_otherwise_left_as_it_is(query):
    assert query('[{"a": "{\\"b\\": 1}"}]', "[0].[a, a.b]") == {"result": ['{"b": 1}', 1]}
    cut = json.dumps(ROWS)[:5000]
    assert "in characters" in query(json.dumps({"a": cut, "b": cut}), "length(a)")["note"]
