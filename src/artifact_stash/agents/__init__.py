"""Short tool results for a model, in any agent loop.

Start with `toolkit.py`. What a model is shown comes from `results.py`, `excerpt.py`, `folding.py`
and `tool_replies.py`. `reach.py` decides what its tools may read, and `arguments.py` turns the URIs
in a tool's arguments into content.
"""

from .attachments import uris_in
from .files import ArtifactFile
from .toolkit import ArtifactToolkit

__all__ = ["ArtifactFile", "ArtifactToolkit", "uris_in"]
