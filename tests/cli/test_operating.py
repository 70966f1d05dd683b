"""What an operator sees: log lines, and failures as JSON."""

import json
import logging
import re
from pathlib import Path

import pytest

from artifact_stash import BackendError, dehydrate_value, hydrate_value, open_store
from artifact_stash.backends.memory import MemoryBackend
from artifact_stash.errors import AccessDeniedError
from tests.conftest import error_of, on

ABSENT = "artifact_" + "0" * 32


@on("memory", "file", "minio", "azure")
def test_each_backend_call_is_logged_without_content_or_secrets(url, store, caplog):
    with caplog.at_level(logging.DEBUG, "artifact_stash"):
        scope = store.scope("private name")
        ref = scope.put(iter([b"private text"]), metadata={"private": 1})
        store.get(ref)
        if "://artifacts" in url:
            store.signed_url(ref)
        scope.clear()
    lines = [
        record.getMessage()
        for record in caplog.records
        if record.name == "artifact_stash" and record.levelname == "DEBUG"
    ]
    assert all(re.fullmatch(r"\w+ [\w/.-]+: [\w ]+ in [\d.]+ ms", line) for line in lines)
    assert any(re.match(r"write .*/data: 12 bytes", line) for line in lines)
    assert {"list", "create", "delete"} <= {line.split()[0] for line in lines}
    assert any(line.startswith("read") for line in lines) and "private" not in "".join(lines)


def test_a_fallback_to_a_preview_is_logged(caplog):
    marker = dehydrate_value("x" * 30_000, open_store("memory://"))
    hydrate_value({"a": marker}, open_store("memory://"), on_missing="preview")
    assert "Its preview stands in, at a." in caplog.text


@pytest.mark.parametrize("command", [["-v", "put", "-"], ["put", "-", "-v"]])
def test_v_shows_the_calls_for_that_run_alone(cli, command):
    assert re.search(r"Debug: write \S+/data: 5 bytes", cli(*command, input=b"hello").stderr)
    assert cli("put", "-", input=b"hello").stderr == ""


def test_with_json_a_failure_is_json_too_and_names_its_kind(cli, monkeypatch):
    def kind(*arguments, status=1):
        result = cli(*arguments, "--json", status=status)
        reply = json.loads(result.stdout)
        assert error_of(result) == f"Error: {reply['error']}"
        return reply["kind"]

    def failing(error):
        def fail(*arguments):
            raise error("No.")

        monkeypatch.setattr(MemoryBackend, "list", fail)
        return kind("ls", "--store", "memory://")

    damaged = open_store().put("x").artifact_id
    Path(".aisuite/artifacts", damaged, "metadata.json").write_text("{")
    assert (kind("stat", damaged), kind("stat", ABSENT), kind("put", "x")) == (
        "damage",
        "not found",
        "not found",
    )
    assert kind("ls", "--store", "s4://x") == kind("ls", "--stroe", status=2) == "configuration"
    assert (failing(BackendError), failing(AccessDeniedError)) == ("outage", "denial")
