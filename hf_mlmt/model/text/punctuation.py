"""Typographic punctuation in its plain form, for a model that was not trained on it."""

_PLAIN_FORMS = {
    '"': "“”„‟«»″",
    "'": "‘’‚‛‹›′´",
    "-": "‐‑‒–―",
    " - ": "—",
    "...": "…",
}
# NLLB's text was normalised with Moses, which leaves these alone.
_NEAREST_FORMS = {
    '"': "「」『』《》〈〉",
    ".": "。।۔։።។။",
    ",": "、،",
    "?": "؟",
    ";": "؛",
    "": "¿¡\u00ad\u200b\u200e\u200f\u2060",
}
# French puts a space inside its quotation marks.
_SPACED_QUOTES = {
    "«\u00a0": "«",
    "«\u202f": "«",
    "« ": "«",
    "\u00a0»": "»",
    "\u202f»": "»",
    " »": "»",
}


def _replacement_table(forms: dict[str, str]) -> dict[int, str]:
    table = {}
    for plain, characters in forms.items():
        for character in characters:
            table[ord(character)] = plain
    return table


_TO_PLAIN = _replacement_table(_PLAIN_FORMS)
_TO_NEAREST = _TO_PLAIN | _replacement_table(_NEAREST_FORMS)


def with_plain_punctuation(text: str) -> str:
    """Return a text with ASCII's quotation marks, dashes and dots."""
    if text.isascii():
        return text
    for spaced, tight in _SPACED_QUOTES.items():
        text = text.replace(spaced, tight)
    return " ".join(text.translate(_TO_PLAIN).split())


def nearest_plain(text: str) -> str:
    """Return a text with the nearest ASCII for its punctuation, and without invisible marks."""
    return text.translate(_TO_NEAREST)
