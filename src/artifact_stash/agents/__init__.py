"""For agent loops in any framework: tool results for models, and markers for traces."""

from .marker_tools import (
    ToolCall,
    current_store,
    offload_tool,
    read_back_tools,
    record_tool_calls,
    use_store,
)
from .toolkit import ArtifactToolkit

__all__ = [
    "ArtifactToolkit",
    "ToolCall",
    "current_store",
    "offload_tool",
    "read_back_tools",
    "record_tool_calls",
    "use_store",
]
