"""The manual's code runs, its links lead somewhere, and its references leave nothing out."""

import json
import re
from pathlib import Path

import pytest

from artifact_stash import StoreURL, hydrate_value, open_store
from artifact_stash.cli import main
from tests.support import api
from tests.support.backends import age_files
from tests.support.pages import ROOT, block, blocks, run, run_blocks, run_python

PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
WITH_A_FRAMEWORK = [
    "adk",
    "deepagents",
    "langchain",
    "langgraph",
    "mcp",
    "openai-agents",
    "otel",
    "pydantic-ai",
    "temporal",
]
RUN_ELSEWHERE = {
    "README.md": "below, and in tests/install",
    "docs/how-to/moving.md": "below",
    "docs/how-to/langgraph-in-production.md": "in tests/frameworks",
    **{f"docs/frameworks/{name}.md": "in tests/frameworks" for name in WITH_A_FRAMEWORK},
}
PUBLIC_MODULES = [
    "artifact_stash",
    *(f"artifact_stash.{name}" for name in ("agents", "agents.aisuite", "aio", "maintenance")),
    *(f"artifact_stash.{name}" for name in ("integrations", "testing", "viewer")),
    *(f"artifact_stash_{cloud}" for cloud in ("s3", "gcs", "azure")),
]
NOT_PROGRAMS = {
    ("docs/reference/format.md", "json"): "below",
    ("docs/how-to/backends.md", "toml"): "in tests/install",
    ("docs/frameworks/adk.md", "yaml"): "in tests/frameworks",
    ("docs/frameworks/mcp.md", "json"): "in tests/frameworks",
}


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(PAGES[p]) and p not in RUN_ELSEWHERE])
@pytest.mark.processes
def test_a_pages_blocks_run_in_order(page, monkeypatch):
    # So that no SDK searches for credentials. The examples with these only make a client.
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_ACCOUNT_KEY"):
        monkeypatch.setenv(name, "ZHVtbXk=")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "http://127.0.0.1:1")
    run_blocks(PAGES[page])


def test_no_block_is_of_a_kind_that_nothing_runs():
    kinds = {(page, language) for page, text in PAGES.items() for language, _ in blocks(text)}
    assert {kind for kind in kinds if kind[1] not in ("python", "sh")} == NOT_PROGRAMS.keys()


@pytest.mark.processes
def test_the_readmes_example_runs():
    run_python(block("README.md", "python"))


@pytest.mark.emulator
def test_a_store_moves_to_a_bucket_as_the_page_says(s3_store_url):
    run_blocks(PAGES["docs/how-to/moving.md"].replace("s3://bucket/prefix", f"'{s3_store_url}'"))
    assert open_store(s3_store_url).get(Path("ids.txt").read_text().strip()).data == b"hello\n"
    assert [scope.name for scope in open_store("handover").scopes()] == ["thread-9"]


def test_the_formats_sidecar_and_marker_are_real():
    page = "docs/reference/format.md"
    marker, sidecar = json.loads(block(page, "json", "preview")), block(page, "json", "created_at")
    (folder := Path("store", marker["artifact_ref"]["artifact_id"])).mkdir(parents=True)
    (folder / "metadata.json").write_text(sidecar)
    (folder / "data").write_text("hello")
    assert hydrate_value(marker, open_store("store")) == open_store("store").get(marker).text()


def test_the_clouds_urls_are_accepted():
    urls = re.findall(r"`((?!http)\w+://[^`]+)`", PAGES["docs/reference/clouds.md"])
    assert len(urls) == 8
    for url in urls:
        open_store(StoreURL(url)).close()


@pytest.mark.parametrize(
    ("recipe", "left"),
    [
        ("Expire conversations", {"thread-42"}),
        ("Erase one user", {"idle", "thread-42", "user-70/old"}),
    ],
)
@pytest.mark.processes
def test_the_recipes_do_what_they_say(recipe, left, tmp_path):
    for name in ("idle", "thread-42", "user-7/old", "user-70/old"):
        open_store().scope(name).put("old")
    age_files(tmp_path, 31)
    run_blocks(PAGES["docs/how-to/expiring.md"].split(f"## {recipe}")[1].split("\n##")[0])
    assert {scope.name for scope in open_store().scopes()} == left


@pytest.mark.processes
def test_the_quickstart_runs():
    assert "exactly" in run(ROOT / "examples/quickstart.py")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert page == "README.md" or page in PAGES["README.md"]
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub("[,:.']", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_the_api_reference_shows_what_a_module_exports(module):
    api.check_exports(module)


def test_the_api_reference_shows_no_other_module():
    """Each framework's names are checked in tests/frameworks, where it is installed."""
    frameworks = [f"artifact_stash.integrations.{name}" for name in api.FRAMEWORKS]
    assert api.shown_names().keys() == {*PUBLIC_MODULES, *frameworks}


def test_the_command_reference_is_complete():
    cli = PAGES["docs/reference/cli.md"]
    shared = cli.partition("| Command")[0]
    for name, command in main.commands.items():
        (row,) = re.findall(rf"^\| `{name}\b.*", cli, re.MULTILINE)
        for flags in (parameter.opts for parameter in command.params):
            assert flags[0][0] != "-" or any(flag in row + shared for flag in flags), (name, flags)
