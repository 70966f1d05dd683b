"""The messages with which the viewer is tested are what the SDKs make."""

import pytest

from tests.viewer import sdk_messages


@pytest.mark.newest
@pytest.mark.parametrize("module", ["openai", "pydantic_ai"])
def test_the_viewers_sample_messages_are_the_sdks_own(module):
    assert sdk_messages.MAKERS[module]() == sdk_messages.recorded(module)
