"""The public interface, a promise to a line. `python -m tests.promises.interface` pins new ones."""

from importlib.metadata import distribution
from pathlib import Path

import artifact_stash
from artifact_stash.cli import main
from artifact_stash.testing import fixtures
from artifact_stash.viewer import create_app
from tests.promises import signatures

PINNED = Path(__file__).with_name("interface.txt")
MODULES = [
    "artifact_stash",
    *(f"artifact_stash.{name}" for name in ("agents", "agents.aisuite", "aio", "maintenance")),
    *(f"artifact_stash.{name}" for name in ("integrations", "testing", "viewer")),
    *(f"artifact_stash_{cloud}" for cloud in ("s3", "gcs", "azure")),
]


def _promises():
    yield from signatures.promises_of(MODULES)
    for name, command in main.commands.items():
        yield f"command {name}"
        for parameter in command.params:
            yield from (f"command {name} {flag}" for flag in parameter.opts)
    for route in create_app(artifact_stash.InMemoryArtifactStore()).routes:
        yield from (
            f"route {method} {route.path}" for method in route.methods if "/page/" not in route.path
        )
    installed = distribution("artifact-stash")
    yield from (f"entry point {entry.group} {entry.name}" for entry in installed.entry_points)
    yield from (f"extra {extra}" for extra in installed.metadata.get_all("Provides-Extra"))
    yield from (
        f"fixture {name}"
        for name in vars(fixtures)
        if name.endswith(("_store", "_store_url")) and name != "open_store"
    )


def current():
    return set(_promises())


def pinned():
    return signatures.pinned(PINNED)


if __name__ == "__main__":
    signatures.pin(PINNED, current())
