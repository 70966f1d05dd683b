"""Running an earlier release's own code, from its archive in tests/promises."""

import importlib.util
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from artifact_stash import ObjectNotFoundError, Source

ARCHIVES = Path(__file__).parent.parent / "promises"


def release(name):
    """Unpacks it into the folder `name`, and gives a function that runs Python with it."""
    shutil.unpack_archive(ARCHIVES / f"{name}-release.zip", name)
    folders = [Path(name, "src"), *Path(name).glob("plugins/*")]
    path = os.pathsep.join(str(folder.absolute()) for folder in folders)

    def python(*arguments, status=0):
        command, environment = [sys.executable, *arguments], {**os.environ, "PYTHONPATH": path}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    assert f"{name}/src" in python("-c", "import artifact_stash; print(artifact_stash.__file__)")
    return python


@contextmanager
def imported(name):
    """Gives a function that makes one of that release's stores on a spy, in this process."""
    shutil.unpack_archive(ARCHIVES / f"{name}-release.zip", name)
    alias, source = f"{name}_release", Path(name, "src/artifact_stash/__init__.py").absolute()
    specification = importlib.util.spec_from_file_location(alias, source)
    sys.modules[alias] = old = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(old)

    class Adapter(old.Backend):
        from_url, remote = None, False

        def __init__(self, spy):
            self.spy = spy

        def write(self, key, source, *, media_type):
            self.spy.write(key, Source(b"".join(source)), media_type=media_type)

        def read(self, key, start=0, length=None):
            try:
                return self.spy.read(key, start, length)
            except ObjectNotFoundError as error:
                raise old.ObjectNotFoundError(*error.args) from None

        def list(self, prefix, cursor=None):
            return self.spy.list(prefix, cursor)

        def delete(self, key):
            self.spy.delete(key)

    try:
        yield lambda spy: old.Store(Adapter(spy))
    finally:
        for module in [module for module in sys.modules if module.startswith(alias)]:
            del sys.modules[module]
