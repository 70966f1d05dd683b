import os
import shlex
import socket
import subprocess
import sys

import pytest

from artifact_stash import ConfigurationError, StoreURL, open_store
from artifact_stash.testing import emulate
from tests.conftest import on
from tests.support.backends import ids, keys

APPLICATION_TEST = """
from artifact_stash import open_store

pytest_plugins = ["artifact_stash.testing.fixtures"]

def test_it({0}_store, {0}_store_url):
    assert not list({0}_store.list())
    ref = {0}_store.put("hello")
    assert open_store({0}_store_url).get(ref).text() == "hello"
    print("used", {0}_store_url)
"""


def listens(url):
    host, port = StoreURL(url).options["endpoint_url"].split("/")[2].split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


@pytest.mark.emulator
def test_the_fixtures_start_an_emulator_and_stop_it(pytester):
    pytester.makepyfile(APPLICATION_TEST.format("gcs"))
    result = pytester.runpytest_subprocess("-s")
    result.assert_outcomes(passed=1)
    assert not listens(result.stdout.str().split("used ")[1].split()[0])


@on("s3")
def test_a_variable_points_the_fixtures_at_a_bucket(pytester, url, store, backend, monkeypatch):
    theirs = store.put(b"theirs")
    monkeypatch.setenv("ARTIFACT_STASH_TEST_S3_URL", url)
    pytester.makepyfile(APPLICATION_TEST.format("s3"))
    result = pytester.runpytest_subprocess("-s")
    result.assert_outcomes(passed=1)
    assert f"used {url.partition('?')[0]}/test-" in result.stdout.str()
    assert (ids(store), len(keys(backend))) == ({theirs.artifact_id}, 2)


@pytest.mark.parametrize(("ci", "outcome"), [("", "skipped"), ("true", "errors")])
@pytest.mark.processes
def test_a_missing_emulator_skips_except_in_ci(pytester, monkeypatch, ci, outcome):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CI", ci)
    pytester.makepyfile(APPLICATION_TEST.format("azure"))
    result = pytester.runpytest_subprocess("-rs")
    result.assert_outcomes(**{outcome: 1})
    assert "azurite-blob is not on PATH. Install Node" in result.stdout.str()


@pytest.mark.parametrize("service", ["s3", "gcs", "azure"])
def test_emulate_prints_all_that_a_shell_needs(service, request, monkeypatch):
    if service == "azure":
        request.getfixturevalue("azure_store_url")  # skips without Azurite
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "")
    command = [sys.executable, "-m", "artifact_stash", "emulate", service]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            while "ARTIFACT_STASH_URL" not in os.environ:
                verb, setting = shlex.split(process.stdout.readline())
                if verb == "export":
                    monkeypatch.setenv(*setting.split("=", 1))
            with open_store() as store:
                assert store.get(store.put(b"x")).data == b"x"
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not listens(os.environ["ARTIFACT_STASH_URL"])


@pytest.mark.emulator
def test_a_port_in_use_is_not_mistaken_for_the_emulator():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        starting = emulate("gcs", port=taken.getsockname()[1])
        with pytest.raises(ConfigurationError, match="Cannot listen on port"):
            starting.__enter__()
