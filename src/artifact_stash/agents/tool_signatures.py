"""The three tools as a model sees them: their names, arguments and descriptions.

Annotations here are real types, not strings: frameworks build the tools' schemas from them.
"""

from collections.abc import Callable
from typing import Any

Reply = dict[str, Any]


def three_tools(answer: Callable[..., Reply]) -> list[Callable[..., Reply]]:
    """Each gives `answer` its verb and arguments. Options can be null, as strict modes need."""

    def read_artifact(
        artifact_id: str,
        offset: int | None = None,
        length: int | None = None,
        line: int | None = None,
    ) -> Reply:
        """Read part of a long tool result that was stored as an artifact.

        Args:
            artifact_id: The artifact:// URI from the shortened result.
            offset: The character at which to start. A negative one counts from the end.
            length: The most characters to read (not lines). The default is 3000.
            line: The line at which to start, in place of offset. -20 gives the last 20 lines.
        """
        return answer("read", artifact_id, offset, 3000 if length is None else length, line)

    def search_artifact(
        artifact_id: str,
        text: str,
        offset: int | None = None,
        regex: bool | None = None,
        ignore_case: bool | None = None,
    ) -> Reply:
        """Search a stored tool result. Gives the total, and the first matches in context.

        Args:
            artifact_id: The artifact:// URI from the shortened result.
            text: The text to find.
            offset: The character at which to start. A negative one counts from the end.
            regex: Whether text is a regular expression, in which ^ and $ match at each line.
            ignore_case: Whether to ignore case. By default it matters.
        """
        return answer("search", artifact_id, text, offset, regex, ignore_case)

    def query_artifact(artifact_id: str, path: str) -> Reply:
        """Select, filter, count or sort in a stored tool result that is JSON, JSON Lines or CSV.

        Args:
            artifact_id: The artifact:// URI from the shortened result.
            path: JMESPath, such as rows[?state=='open' && size > `10`].name, length(rows) or
                max_by(rows, &size). JSON Lines and CSV are lists: length([?city=='Oslo']).
        """
        return answer("query", artifact_id, path)

    return [read_artifact, search_artifact, query_artifact]
