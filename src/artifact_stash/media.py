"""What a media type says about a payload."""

import base64
import codecs
import re

TEXT = "text/plain; charset=utf-8"
JSON = "application/json; charset=utf-8"
BINARY = "application/octet-stream"
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_HEADER_VALUE = re.compile(r"[!-~](?:[ -~]{0,253}[!-~])?")
_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([^\s;"']+)""", re.IGNORECASE)
_TEXTUAL = re.compile(
    r"\s*(?:text/|[^;]*[/+-](?:json|jsonl|jsonlines|ndjson|xml|yaml|toml|javascript|sh)\s*(?:;|$))",
    re.IGNORECASE,
)
# Any other type may be text: bytes of JSON are often stored as application/octet-stream.
_OPAQUE = re.compile(r"\s*(image/(?!svg)|audio/|video/|font/|application/(g?zip|pdf)\b)", re.I)
_RASTER = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)"
    rb"|(?P<webp>RIFF.{4}WEBP)|(?P<avif>.{4}ftypavif)|(?P<bmp>BM.{4}\0{4})",
    re.DOTALL,
)


def of(data: object, media_type: str | None) -> str:
    """The one that was given, checked; or else the default for such data."""
    if media_type is None:
        return TEXT if isinstance(data, str) else BINARY
    check(media_type)
    return media_type


def check(media_type: str) -> None:
    if not isinstance(media_type, str):
        raise TypeError(f"media_type must be a str, not {type(media_type).__name__}.")
    if media_type != TEXT and not _HEADER_VALUE.fullmatch(media_type.strip(" ")):
        raise ValueError(
            f"The media type {media_type[:80]!r} cannot be sent as a header. "
            "Give one line of at most 255 ASCII characters, such as 'text/plain'."
        )


def as_header(media_type: str) -> str:
    """The media type if it can be a header. aisuite stores any string as one."""
    stripped = media_type.strip(" ")
    return stripped if stripped == TEXT or _HEADER_VALUE.fullmatch(stripped) else BINARY


def charset(media_type: str) -> str:
    declared = media_type != TEXT and _CHARSET.search(media_type)
    return declared[1] if declared else "utf-8"


def is_text(media_type: str) -> bool:
    """Whether the type stands for text, in a charset that Python can decode."""
    try:
        "".encode(charset(media_type))
    except (LookupError, ValueError):
        return False
    return bool(_TEXTUAL.match(media_type) or _CHARSET.search(media_type))


def is_opaque(media_type: str) -> bool:
    """Whether the type rules out text, so that its payloads are never searched for ids."""
    return bool(_OPAQUE.match(media_type))


def encode(text: str, media_type: str) -> bytes:
    try:
        return text.encode(charset(media_type), "surrogatepass")
    except LookupError:
        raise ValueError(f"The media type {media_type!r} names an unknown charset.") from None


def decode(data: bytes, media_type: str) -> str:
    return data.decode(charset(media_type), "surrogatepass")


def from_base64(data: bytes) -> bytes:
    """In either alphabet. Python 3.15 deprecates `+` and `/` in `urlsafe_b64decode`."""
    return base64.b64decode(data.translate(bytes.maketrans(b"-_", b"+/")))


def as_marked(media_type: str, start: bytes) -> str:
    """The type to read it by. Windows often saves UTF-16, with a mark that UTF-8 never has."""
    is_marked = start.startswith(UTF16_MARKS) and charset(media_type).lower() == "utf-8"
    return "text/plain; charset=utf-16" if is_marked else media_type


def lenient_decoder(media_type: str) -> codecs.IncrementalDecoder:
    """A decoder for searching and showing text, where one bad byte must not hide the rest."""
    name = charset(media_type) if is_text(media_type) else "utf-8"
    return codecs.getincrementaldecoder(name)("replace")


def raster_type(data: bytes) -> str | None:
    """The media type of a picture that a browser can show and cannot run, from its first bytes."""
    found = _RASTER.match(data)
    return f"image/{found.lastgroup}" if found else None


BLOCK_METADATA = {"kind": "block"}
