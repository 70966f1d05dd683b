"""No stored fixture is ever rewritten or removed.

If this fails, restore the files from git. Add a digest only for a new fixture.
"""

import hashlib

import pytest

from tests.promises.stored import FIXTURES

DIGESTS = {
    "adk": "db558eac3a89ee0b01ce20c334ad3395",
    "encrypted": "c5a3ebe481803cda3c93dc3947b9a0a5",
    "format-1": "f92c4101308a75d46d32fa3f718affcd",
    "format-2": "0f4586037660cb8ee161c6fe9ca3cb82",
    "langgraph": "d865d2a58d7ea589d310939f40862cb8",
    "openai_agents": "b151e7377d9b3da3be6f364a8352e8c5",
    "otel": "4f6041d925525340e483ed454bb374cc",
    "pickled-refs": "c1c59517cbf6b369a5fa3a87d6f1036a",
    "pydantic_ai": "5018dc55101b6154b2c789d09d9fbf0d",
    "release-0.2/compact": "b198d848747cf32efebeb4f3df3114e5",
    "release-0.2/deep": "3b9da4a7c6088725e61bc42a59dd9783",
    "release-0.2/langgraph": "3e8285483d15088419a52bad471fd6cb",
    "release-0.2/langgraph-delta": "f8f15764961af47535281658c6484f3a",
    "release-0.2/langgraph-encrypted": "f49ae54944475b5f8aa080ee8eb056c2",
    "release-0.2/versions": "b5f1f6f31f98beda3c666fdcac74500b",
    "release-0.3/adk": "2a0e78811b259c868270e90e4b861bdd",
    "release-0.3/compact": "6ba641302b495f72390528ca24c1fb5a",
    "release-0.3/encrypted": "b36a3ef359a41862eff8ab3de4eda2a4",
    "release-0.3/folded": "22f2af5f30b6fa0966cf04a4bdadba67",
    "release-0.3/langgraph": "0da6751fbea79c90beadd7cb359f4188",
    "release-0.3/langgraph-delta": "6395004399d67e4900229c3551dc832c",
    "release-0.3/langgraph-encrypted": "9ba6a2013fbd4bb924bfed5c2b2d97ff",
    "release-0.3/openai-agents": "e7bcf0b0fcc0e31e83dc0a9138f238cc",
    "release-0.3/otel": "42aa6776255130a11ebe7e1d7d245561",
    "release-0.3/pydantic-ai": "f37d0eb04da934501b407c7c2cc60f4b",
    "release-0.3/state": "92160b6d7f2865f999814b12753867f5",
    "release-0.3/stopped-trim": "fbe05fe88efcaa31455a42ef4cea56f6",
    "release-0.4/langgraph": "2c0bb1edbba7cf2502a4c464a2abdd0d",
    "release-0.4/langgraph-delta": "a13d840cad36cca1beb87680deaf036f",
    "release-0.4/langgraph-encrypted": "4824bc9d671a20f37da2b2816db58eb3",
    "release-0.4/langgraph-pickled": "d0c1b3874d63a2bc011ea7f0bcaa5a7c",
    "release-0.4/prefetched": "eea88057c947b44f91067e12d260b05e",
    "release-0.4/state": "64befd01256265da6c166a134e57da4e",
    "release-0.4/stopped-erasure": "cad856e7fff08f64056f9402a6555488",
    "temporal": "6a4ccb92d845352007f4f4f4242a74b8",
}


def files_in(folder):
    """Return the stored files by relative path."""
    return {
        path.relative_to(folder).as_posix(): path
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def digest_of(folder):
    """Return 128 bits of a SHA-256 of the names and contents of the folder's files."""
    lines = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {name}\n"
        for name, path in sorted(files_in(folder).items())
    ]
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:32]


@pytest.mark.parametrize("name", DIGESTS)
def test_the_fixture_is_as_it_was_written(name):
    assert digest_of(FIXTURES / name) == DIGESTS[name]


def test_every_fixture_has_a_digest():
    releases = [*FIXTURES.glob("release-*")]
    folders = {*FIXTURES.iterdir(), *FIXTURES.glob("release-*/*")}.difference(releases)
    names = {path.relative_to(FIXTURES).as_posix() for path in folders if files_in(path)}
    assert names == DIGESTS.keys()
