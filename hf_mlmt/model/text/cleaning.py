"""The form in which a model sees text, in training and in translation."""

import re
import unicodedata

# No-break and ideographic spaces are part of a language's spelling, and stay.
_BREAKS = re.compile("[\x00-\x20\x7f\x85\u2028\u2029]{2,}|[\x00-\x1f\x7f\x85\u2028\u2029]")


def clean(text: str) -> str:
    """Return the text in NFC, on one line, with single spaces."""
    return unicodedata.normalize("NFC", _BREAKS.sub(" ", text.replace("\ufeff", "")).strip())
