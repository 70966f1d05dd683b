"""Where the real services differ from their emulators. The relay answers as they document."""

import json
import os
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import azure.identity
import boto3
import botocore.client
import google.auth
import moto
import pytest
from azure.core.credentials import AccessToken
from azure.storage.blob import BlobServiceClient, UserDelegationKey
from google.auth import credentials

from artifact_stash import (
    AccessDeniedError,
    BackendError,
    ConfigurationError,
    Source,
    StoreURL,
    UnsupportedError,
    open_store,
)
from artifact_stash.backends.memory import MemoryBackend
from artifact_stash.maintenance import (
    check_store,
    collect_garbage,
    copy_artifacts,
    verify_artifacts,
)
from tests.conftest import on
from tests.support.backends import backend_at, ids, keys, objects
from tests.support.relay import LOST_REPLY, Relay, Reply, elsewhere

ALL = on("minio", "gcs", "azure")
MIB = 2**20
NOW = {"older_than": timedelta(0), "force": True, "dry_run": False}
NO_CONFIRMATIONS = [b"", b"<CompleteMultipartUploadResult><Loc", b"<html><body>OK</body></html>"]


def commits_a_large_upload(request):
    is_last_chunk = re.search(r"/\d+$", request.headers.get("Content-Range", ""))
    is_s3s = request.method == "POST" and "uploadId=" in request.path
    return is_s3s or is_last_chunk or "comp=blocklist" in request.path


@ALL
@pytest.mark.parametrize("body", NO_CONFIRMATIONS, ids=["empty", "cut", "html"])
def test_a_success_that_confirms_nothing_is_a_failure(store, relay, body):
    ref, relayed = store.put(b"x"), open_store(relay.url, timeout=2)
    for when, call in [
        (commits_a_large_upload, lambda: relayed.put(bytes(9 * MIB))),
        (lambda request: True, lambda: relayed.put(b"y")),
        (lambda request: request.method == "DELETE", lambda: relayed.delete(ref)),
        (lambda request: True, lambda: relayed.get(ref)),
    ]:
        relay.inject(Reply(200, body), when)
        with pytest.raises(BackendError):
            call()
    assert ids(store) == {ref.artifact_id} and store.get(ref).data == b"x"


@on("minio")
def test_large_bodies_and_retries_wait_for_100_continue(relay, relayed):
    relay.inject(503, times=1)
    relayed.put(b"x")
    relayed.put(bytes(4 * MIB))
    assert ["Expect" in request.headers for request in relay.requests] == [
        False,
        True,
        False,
        True,
        False,
    ]


@on("minio", "gcs")
def test_writers_that_race_for_a_scopes_name_do_not_wait_for_each_other(store, relay):
    together, names = threading.Barrier(4), []

    def arrive(request):
        if b'"name": "a"' in request.body:
            together.wait(30)
            with relay.lock:
                names.append(request)
            if request is not names[0]:
                while not [*store.scopes()]:
                    time.sleep(0.01)
                return Reply(429, b"<Error><Code>TooManyRequests</Code></Error>")
        return None

    relay.answer = arrive
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda n: open_store(relay.url).scope("a").put(f"{n}"), range(4))]
    assert len(ids(store.scope("a"))) == 4 and len(names) == 4


@on("minio")
@pytest.mark.parametrize("status", [400, 501])
def test_a_server_without_conditional_writes_still_gets_scopes(store, relay, relayed, status):
    refusal = Reply(status, b"<Error><Code>NotImplemented</Code></Error>")
    relay.inject(refusal, lambda request: "If-None-Match" in request.headers)
    relayed.scope("a").put(b"x")
    assert [scope.name for scope in store.scopes()] == ["a"]


@pytest.mark.parametrize("size", [9 * MIB, 20_000 * MIB, 5 * 2**40])
def test_parts_are_equal_when_the_size_is_known(monkeypatch, size):
    asked = []

    def read(self, length):
        asked.append(length)
        return b"x" * ((len(asked) - 1) * length < size)

    monkeypatch.setattr(Source, "read", read)
    assert len(Source([], size).send_parts(lambda number, part: None)) <= 10_000
    assert len(set(asked)) == 1


def test_the_size_reaches_the_backend_wherever_it_is_known(spy, tmp_path, cli, monkeypatch):
    hints, write = [], MemoryBackend.write

    def noting(self, key, source, **options):
        hints.extend([source.size_hint] * source.is_payload)
        write(self, key, source, **options)

    monkeypatch.setattr(MemoryBackend, "write", noting)
    (path := tmp_path / "file").write_bytes(b"12345")
    store = open_store("memory://")
    with path.open("rb") as file:
        for data in (b"12345", path, file):
            store.put(data)
    store.scope("a").put(iter([b"12345"]))
    copy_artifacts(store, open_store("memory://"))
    cli("put", path, "--store", "memory://")
    assert hints == [5] * 9


@on("seaweedfs")
def test_an_upload_of_unknown_age_is_reported_and_left(url, store, backend, caplog):
    place, key = StoreURL(url), f"artifact_{'0' * 32}/data"
    client = boto3.client("s3", endpoint_url=place.options["endpoint_url"])
    client.create_multipart_upload(Bucket=place.bucket, Key=place.prefix + key)
    assert collect_garbage(store, **NOW).debris == [] and "does not say its age" in caplog.text
    assert verify_artifacts(store).debris == [key]
    backend.discard(*backend.leftovers())


@on("minio")
def test_s3_express_is_signed_as_boto3_signs_it(relay):
    session = (
        b"<CreateSessionResult><Credentials><SessionToken>token</SessionToken><AccessKeyId>a"
        b"</AccessKeyId><SecretAccessKey>b</SecretAccessKey><Expiration>2999-01-01T00:00:00Z"
        b"</Expiration></Credentials></CreateSessionResult>"
    )
    relay.answer = lambda r: Reply(200, session if "?session" in r.path else b"x", {"ETag": '"1"'})
    express = backend_at(relay.url.replace("://artifacts", "://logs--usw2-az1--x-s3"))
    assert b"".join(express.read("a")) == b"x"
    headers = {name.lower(): value for name, value in relay.requests[-1].headers.items()}
    assert headers["x-amz-s3session-token"] == "token" and "/s3express/" in headers["authorization"]


@ALL
@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_few_seconds_of_refusals_are_ridden_out(store, relay, relayed, status):
    def for_a_while(request):
        return time.monotonic() < until.setdefault(request.method, time.monotonic() + 2.5)

    until = {}
    relay.inject(status, for_a_while)
    assert relayed.get(relayed.put(b"x")).data == b"x"


@ALL
def test_a_silent_server_is_asked_once(url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        backend = backend_at(
            elsewhere(url, f"127.0.0.1:{silent.getsockname()[1]}") + "&timeout=0.5"
        )
        calls = [
            lambda: [*backend.read("a")],
            lambda: backend.list(""),
            lambda: backend.delete("a"),
        ]
        for call in [*calls, lambda: backend.write("a", Source(b"x"), media_type="a/b")]:
            with pytest.raises(BackendError):
                call()
        silent.settimeout(0.2)
        for _ in range(4):
            silent.accept()[0].close()
        with pytest.raises(TimeoutError):
            silent.accept()


@on("minio")
def test_aws_max_attempts_still_limits_the_attempts(relay, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    relay.inject(503)
    with pytest.raises(BackendError):
        open_store(relay.url).put(b"x")
    assert len(relay.requests) == 2


@on("s3")
def test_the_storage_class_is_for_payloads_alone(relay):
    scope = open_store(relay.url, storage_class="standard_ia").scope("a")
    for data in (b"x", iter([b"y"])):
        scope.put(data)
    colder = [
        r.path.rpartition("/")[2] for r in relay.requests if "x-amz-storage-class" in r.headers
    ]
    assert colder == ["data", "data"]


@on("minio")
def test_without_the_right_to_list_uploads_check_fails_and_verify_reports(relay, relayed, caplog):
    relayed.put(b"x")
    relay.inject(403, lambda request: request.path.endswith("?uploads"))
    assert [s.name for s in check_store(relayed).steps if s.status != "ok"] == ["list uploads"]
    assert verify_artifacts(relayed).verified == 1 and "left out of the report" in caplog.text


@on("minio")
@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"])
def test_check_trusts_a_private_ca(url, certificate, monkeypatch, variable):
    monkeypatch.setenv(variable, str(certificate))
    with Relay(url, certificate) as relay:
        store = open_store(relay.url)
        assert {step.status for step in check_store(store).steps} == {"ok"}
        monkeypatch.delenv(variable)
        (failed,) = [step for step in check_store(store).steps if step.status != "ok"]
    assert "private CA" in failed.detail and "region" not in failed.detail


@on("minio")
def test_a_denial_by_sts_is_not_blamed_on_the_bucket(relay, monkeypatch, tmp_path):
    (config := tmp_path / "config").write_text(
        "[profile role]\nrole_arn=arn:aws:iam::123456789012:role/r\ncredential_source=Environment\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"http://{relay.address}")
    relay.inject(
        Reply(403, b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
    )
    with pytest.raises(AccessDeniedError, match="getting credentials") as caught:
        open_store(relay.url, profile="role").get("artifact_" + "0" * 32)
    assert "ListBucket" not in str(caught.value)


def test_gcs_refuses_a_key_version():
    with pytest.raises(ConfigurationError, match="silently ignore"):
        open_store("gs://logs", kms_key="projects/p/cryptoKeys/k/cryptoKeyVersions/1")


@on("gcs")
def test_gcs_ages_count_from_creation_and_no_request_is_hidden(relay, store, monkeypatch):
    monkeypatch.delenv("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA")
    store.put(b"x")
    relay.inject(lambda body: re.sub(rb'("timeCreated": ?")\d{4}', rb"\g<1>2001", body))
    backend = backend_at(relay.url)
    assert max(info.modified for info in objects(backend)) < 1.1e9
    backend.delete("absent")
    time.sleep(0.3)  # the SDK would ask from a thread
    assert all("/o" in request.path for request in relay.requests)


class Counting(credentials.Credentials):
    """For Google and for Azure, in the place of a search that would end at a metadata address."""

    asked = 0

    def refresh(self, request):
        self.token = self.get_token().token

    def get_token(self, *scopes, **options):
        type(self).asked += 1
        time.sleep(0.2)
        return AccessToken("dummy", int(time.time()) + 3600)


@on("gcs", "azure")
def test_cold_puts_share_one_token(url, certificate, monkeypatch):
    for name in ("STORAGE_EMULATOR_HOST", "AZURE_STORAGE_ACCOUNT_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    monkeypatch.setattr(Counting, "asked", 0)
    monkeypatch.setattr(azure.identity, "DefaultAzureCredential", Counting)
    monkeypatch.setattr(google.auth, "default", lambda **_: (Counting(), None))
    with Relay(url, certificate) as relay, ThreadPoolExecutor(32) as pool:
        if url.startswith("az"):
            relay.inject(Reply(201, b""))
        [*pool.map(open_store(relay.url).put, [b"x"] * 32)]
    assert Counting.asked == 1
    monkeypatch.undo()


@on("azure")
def test_a_sas_starts_a_little_in_the_past(store):
    fields = parse_qs(urlsplit(store.signed_url(store.put(b"x"))).query)
    minute_ago = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 60))
    assert fields["st"][0] < minute_ago < fields["se"][0]


def test_azure_signs_with_a_token_at_a_custom_domain(monkeypatch):
    def delegate(self, start, expiry):
        vars(key := UserDelegationKey()).update(dict.fromkeys(vars(key), "eA=="))
        return key

    monkeypatch.setattr(azure.identity, "DefaultAzureCredential", Counting)
    monkeypatch.setattr(BlobServiceClient, "get_user_delegation_key", delegate)
    url = "az://logs?endpoint_url=https://files.test"
    assert "sig=" in backend_at(f"{url}&account_name=acme").signed_url("a", expires_in=60)
    with pytest.raises(UnsupportedError, match="account_name"):
        backend_at(url).signed_url("a", expires_in=60)


@on("azure")
@pytest.mark.parametrize("part", ["metadata.json", "data"])
def test_gc_goes_on_past_a_blob_with_a_snapshot(url, store, backend, cli, part):
    place = StoreURL(url)
    service = BlobServiceClient(
        place.options["endpoint_url"], os.environ["AZURE_STORAGE_ACCOUNT_KEY"]
    )
    held, *others = (store.put(b"x").artifact_id for _ in range(6))
    blob = service.get_blob_client("artifacts", f"{place.prefix}{held}/{part}")
    blob.create_snapshot()
    time.sleep(1.1)
    report = collect_garbage(store, **NOW)
    assert report.artifact_ids == sorted(others) and "SnapshotsPresent" in report.locked[held]
    assert {key.partition("/")[0] for key in keys(backend)} == {held}
    assert verify_artifacts(store).damaged == {}
    blob.delete_blob(delete_snapshots="include")


@on("gcs", "minio")
def test_gc_goes_on_past_an_object_that_is_held(store, relay, relayed):
    held, other = (store.put(b"x").artifact_id for _ in range(2))
    says = "is under active Temporary hold" if relay.url[0] == "g" else "protected by object lock"
    refusal = Reply(
        403, f"<Error><Code>AccessDenied</Code><Message>{says}</Message></Error>".encode()
    )
    relay.inject(
        refusal, lambda r: "?delete" in r.path or (r.method == "DELETE" and held in r.path)
    )
    report = collect_garbage(relayed, **NOW)
    assert (report.artifact_ids, [*report.locked]) == ([other], [held])


@on("minio")
def test_a_read_keeps_to_proxies_and_fresh_credentials(url, store, relay, tmp_path, monkeypatch):
    """The relay is the proxy here, and the endpoint is a port at which nothing listens."""
    secrets = {"AccessKeyId": os.environ["AWS_ACCESS_KEY_ID"], "Version": 1}
    secrets |= {"SecretAccessKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    secrets["Expiration"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 120))
    (file := tmp_path / "secrets").write_text(json.dumps(secrets))
    (tmp_path / "config").write_text(f"[profile short]\ncredential_process=cat {file}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    ref = store.put(b"x")
    monkeypatch.setenv("http_proxy", f"http://{relay.address}")
    proxied = open_store(elsewhere(url, "127.0.0.1:1"), profile="short")
    assert proxied.get(ref).data == b"x" and len(relay.requests) == 2
    file.write_text(json.dumps({**secrets, "AccessKeyId": "next"}))
    with pytest.raises(AccessDeniedError):
        proxied.stat(ref)
    assert all("Credential=next/" in str(r.headers) for r in relay.requests[2:])


def s3_error(status, code, message="No"):
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


@on("minio")
def test_nothing_leaves_a_mock(relay):
    with (
        moto.mock_aws(),
        mock.patch.dict(os.environ, MOTO_S3_CUSTOM_ENDPOINTS=f"http://{relay.address}"),
    ):
        boto3.client("s3", endpoint_url=f"http://{relay.address}").create_bucket(Bucket="artifacts")
        store = open_store(relay.url)
        assert store.get(store.put(b"x")).data == b"x"
    assert relay.requests == []


@on("minio")
def test_a_read_is_seen_by_botocores_hooks_and_obeys_its_settings(store, relay, monkeypatch):
    ref, seen, call = store.put(b"x"), [], botocore.client.BaseClient._make_api_call  # noqa: SLF001

    def traced(client, operation, parameters):
        seen.append(operation)
        return call(client, operation, parameters)

    monkeypatch.setattr("botocore.client.BaseClient._make_api_call", traced)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    relay.inject(503)
    with pytest.raises(BackendError):
        open_store(relay.url).stat(ref)
    assert seen == ["GetObject"] and len(relay.requests) == 1


@on("minio")
def test_a_throttled_key_service_is_waited_for(relay, relayed):
    relay.inject(s3_error(400, "ThrottlingException"), times=2)
    assert relayed.get(relayed.put(b"x")).data == b"x"


@on("minio")
def test_a_large_upload_whose_last_reply_was_lost_counts_only_if_it_is_there(store, relay, relayed):
    relay.inject(LOST_REPLY, commits_a_large_upload, times=1)
    assert store.get(relayed.put(bytes(9 * MIB))).data == bytes(9 * MIB)
    relay.inject(s3_error(404, "NoSuchUpload"), commits_a_large_upload)
    with pytest.raises(BackendError, match="NoSuchUpload"):
        relayed.put(bytes(9 * MIB))


@on("minio")
@pytest.mark.parametrize(
    ("reply", "kind", "says"),
    [
        (s3_error(400, "InvalidArgument", "The KMS key is off"), BackendError, "KMS key is off"),
        (s3_error(400, "InvalidRequest", "No If-None-Match"), UnsupportedError, "conditional"),
        (s3_error(403, "RequestTimeTooSkewed"), BackendError, "this machine's clock"),
        (s3_error(403, "InvalidObjectState"), BackendError, "archive tier"),
    ],
)
def test_a_refusal_gives_its_real_cause(relay, reply, kind, says):
    relay.inject(reply)
    with pytest.raises(kind, match=says) as caught:
        backend_at(relay.url).create("key", b"x", media_type="text/plain")
    assert "credentials" not in str(caught.value)
