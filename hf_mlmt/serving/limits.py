"""The bounds on what clients can make the server hold or wait for."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Limits:
    """The server's limits, which docs/serving.md lists.

    Attributes:
        body_bytes: The size of a request that has no file.
        characters: The text in such a request.
        file_bytes: The size of a request that has a file.
        file_characters: The text in a file.
        segment_characters: The length of a line or a paragraph. Other requests cannot have a turn in its middle.
        requests: The requests that are in progress at once.
        files: The files that are in progress at once.
        body_seconds: The time in which a request's body must arrive.
        download_bytes: The size of all translated files that are kept.
        download_seconds: The time for which a translated file is kept.
    """

    body_bytes: int = MIB
    characters: int = 100_000
    file_bytes: int = 10 * MIB
    file_characters: int = 2_000_000
    segment_characters: int = 20_000
    requests: int = 256
    files: int = 4
    body_seconds: float = 60
    download_bytes: int = 256 * MIB
    download_seconds: float = 600
