"""Looking behind a store, and standing between it and its backend."""

import json
import os
import threading
import time
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from uuid import uuid4

from artifact_stash import Backend, BackendError, Page, Source, Store, StoreURL
from artifact_stash.integrations import Observer, observe

DAY = 86400


@cache  # since reading the entry points takes longer than most of the seeded orders do
def backend_class(scheme):
    (entry,) = entry_points(group="artifact_stash.backends", name=scheme)
    return entry.load()


def backend_at(url):
    url = StoreURL(url)
    return backend_class(url.scheme).from_url(url)


def objects(backend, prefix=""):
    page = backend.list(prefix)
    found = list(page.objects)
    while page.cursor:
        page = backend.list(prefix, page.cursor)
        found += page.objects
    return found


def keys(backend, prefix=""):
    return sorted(info.key for info in objects(backend, prefix))


def read(backend, key):
    return b"".join(backend.read(key))


def write(backend, key, data):
    backend.write(key, Source(data), media_type="application/octet-stream")


def folder_of(ref):
    parts = ref.artifact_id.split("_")
    return f"scopes/{parts[1]}/{ref.artifact_id}" if len(parts) == 4 else ref.artifact_id


def ids(store):
    return {entry.artifact_id for entry in store.list()}


class Spy(Backend):
    """Records each call, lets a test act before or after it, and can backdate objects."""

    def __init__(self, inner=None, remote=None):
        self.inner = inner or backend_at(f"memory://{uuid4().hex}")
        self.remote = self.inner.remote if remote is None else remote
        self.calls = []
        self.bytes_read = 0
        self.before = self.after = lambda operation, key: None
        self._backdated = {}

    from_url = None

    def store(self, compression=None):
        """A store that shares nothing but the objects with any other, as in another process."""
        return Store(self, compression=compression)

    def count(self, operation):
        return sum(name == operation for name, _ in self.calls)

    def payload_reads(self):
        return [key for name, key in self.calls if name == "read" and "/data" in key]

    def once(self, moment, operation, part, action):
        """Act before or after the first such call whose key holds `part`."""

        def hook(name, key):
            if name == operation and part in key:
                self.mend()
                action()

        setattr(self, moment, hook)

    def fail(self, operation, suffix="", error=BackendError):
        def before(name, key):
            if name == operation and key.endswith(suffix):
                raise error("the service is down")

        self.before = before

    def refuse(self):
        raise BackendError("the service is down")

    def mend(self):
        self.before = self.after = lambda operation, key: None

    def backdate(self, days):
        """Make all that is there now look older, until it is written again."""
        for info in objects(self.inner):
            self._backdated[info.key] = self._backdated.get(info.key, time.time()) - days * DAY

    def _call(self, operation, key, call):
        self.calls.append((operation, key))
        self.before(operation, key)
        result = call()
        self.after(operation, key)
        return result

    def write(self, key, source, *, media_type):
        def call():
            self.inner.write(key, source, media_type=media_type)
            self._backdated.pop(key, None)

        self._call("write", key, call)

    def create(self, key, data, *, media_type):
        def call():
            if is_new := self.inner.create(key, data, media_type=media_type):
                self._backdated.pop(key, None)
            return is_new

        return self._call("create", key, call)

    def read(self, key, start=0, length=None):
        chunks = self._call("read", key, lambda: [*self.inner.read(key, start, length)])
        self.bytes_read += sum(map(len, chunks))
        return iter(chunks)

    def list(self, prefix, cursor=None):
        def call():
            page = self.inner.list(prefix, cursor)
            listed = [
                replace(info, modified=self._backdated.get(info.key, info.modified))
                for info in page.objects
            ]
            return Page(listed, page.cursor)

        return self._call("list", prefix, call)

    def list_folders(self, prefix):
        return self._call("list_folders", prefix, lambda: [*self.inner.list_folders(prefix)])

    def delete(self, key):
        self._call("delete", key, lambda: self.inner.delete(key))

    def leftovers(self):
        return self._call("leftovers", "", lambda: [*self.inner.leftovers()])

    def discard(self, leftover):
        self._call("discard", leftover.key, lambda: self.inner.discard(leftover))


def age_files(root, days):
    then = time.time() - days * DAY
    for path in [root, *root.rglob("*")]:
        os.utime(path, (then, then))


def drop_links(backend, ref):
    """Make the sidecar as the first release wrote it."""
    key = f"{folder_of(ref)}/metadata.json"
    record = json.loads(read(backend, key))
    del record["links"]
    write(backend, key, json.dumps(record).encode())


def settle(store):
    """Wait until the store's background uploads and checks have ended."""
    store.runtime.background.wait(60)


def count_waits(store):
    """Return a list that gains an entry whenever a save waits for the store."""
    waits = []

    class Waits(Observer):
        def operation(self, name):
            if name == "save" and "background" not in threading.current_thread().name:
                waits.append(name)
            return super().operation(name)

    observe(store, Waits())
    return waits
