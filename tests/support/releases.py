"""Running an earlier release's own code, from its archive in tests/promises."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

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
