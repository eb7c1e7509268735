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


def _table(forms: dict[str, str]) -> dict[int, str]:
    return {ord(character): plain for plain, characters in forms.items() for character in characters}


_TO_PLAIN = _table(_PLAIN_FORMS)
_TO_NEAREST = _TO_PLAIN | _table(_NEAREST_FORMS)


def with_plain_punctuation(text: str) -> str:
    """Return a text with ASCII's quotation marks, dashes and dots."""
    if text.isascii():
        return text
    for spaced, tight in [
        ("«\u00a0", "«"),
        ("«\u202f", "«"),
        ("« ", "«"),
        ("\u00a0»", "»"),
        ("\u202f»", "»"),
        (" »", "»"),
    ]:
        text = text.replace(spaced, tight)
    return " ".join(text.translate(_TO_PLAIN).split())


def nearest_plain(text: str) -> str:
    """Return what says the same without any punctuation, or invisible mark, from outside ASCII."""
    return text.translate(_TO_NEAREST)
