import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["artifact_stash.testing.fixtures", "pytester"]

LONG = bool(os.environ.get("ARTIFACT_STASH_LONG_TESTS"))
CLOUD_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_HOST")

settings.register_profile(
    "project",
    max_examples=5000 if LONG else 150,
    derandomize=not LONG,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("project"), max_examples=30)
settings.load_profile("project")


@pytest.fixture(autouse=True)
def own_folder_and_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [*os.environ]:
        if name.startswith(("ARTIFACT_STASH_URL", "ARTIFACT_STASH_TEST_", *CLOUD_VARIABLES)):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # it hides a failing flush at exit
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
