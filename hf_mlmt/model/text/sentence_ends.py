"""Where the sentences of a plain text end."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise

import regex

LONGEST_ASIDE = 100  # characters; a shorter quotation or bracket in the middle of a sentence is not split
SHORTEST_THAI_SENTENCE = 20  # characters; a space also stands around names and numbers, and between clauses

_CLOSING_MARKS = {
    **dict(zip("([{（「『", ")]}）」』", strict=True)),
    "“": "”“",
    "„": "“”",
    "”": "”",
    "«": "»",
    "»": "«»",
    "‹": "›",
    '"': '"',
    "‘": "’",
    "‚": "‘’",
    "'": "'",
}
_OPENING_MARKS = {
    closing: [opening for opening, own in _CLOSING_MARKS.items() if closing in own]
    for closing in "".join(_CLOSING_MARKS.values())
}
# An apostrophe inside a word is no quotation mark.
_PAIRED_MARK = regex.compile(rf"(?!(?<=\w)['’]\w)[{regex.escape(''.join({*_CLOSING_MARKS, *_OPENING_MARKS}))}]")
_GOES_ON = regex.compile(r"\s*+[,;:\p{Ll}]|[\p{Lo}]")
_WITH_DOTTED_ORDINALS = regex.compile("bs|cs|da|de|et|eu|fi|fo|hr|hu|is|lb|lv|nb|nn|no|pl|sk|sl|sr|tr")
_ORDINAL = regex.compile(r"(?<![\d.,:])\d{1,3}\.$")
_END = regex.compile(r"[.!?…\u061f\u06d4\u0964\u1362]++[\"'”“’»)]*+\s++|[\u3002\uff01\uff1f]++[\u300d\u300f”\uff09]*+")
_ABBREVIATION = regex.compile(r"(?:^|[\s.(])(?:\w|\d\d|Mrs?|Ms|Dr|Prof|St|Sra?|Nr|No|vs|ca|bzw)\.\s+$")
# Khmer's ។ល។ means "and so on". Tibetan may double its stroke.
_END_IN_SCRIPT = regex.compile(r"(?<!។ល)[។៕](?!ល។)|။|[།༎](?:\s*+[།༎])*+")
_BURMESE_PARTICLES = tuple("၏၍၌၊")
_THAI_SPACE = regex.compile(
    rf"(?<=\S{{{SHORTEST_THAI_SENTENCE - 1}}}\p{{Thai}}) ++(?=\p{{Thai}}\S{{{SHORTEST_THAI_SENTENCE - 1}}})"
    r"(?!และ|หรือ|แต่|ซึ่ง|ที่|ว่า|เพราะ|โดย|ของ|เพื่อ|จึง|ก็|ได้|จะ|ใน|กับ|ให้|เป็น|รวม|เนื่อง|พร้อม|ขณะ)(?<!ว่า +)"
)


def paired_marks(text: str) -> dict[int, int]:
    """Map the position of each opening quotation mark or bracket to that of its closing one."""
    pairs = {}
    still_open: dict[str, list[int]] = {mark: [] for mark in _CLOSING_MARKS}
    for found in _PAIRED_MARK.finditer(text):
        mark, position = found[0], found.start()
        candidates = [still_open[opening] for opening in _OPENING_MARKS.get(mark, ()) if still_open[opening]]
        if candidates:
            pairs[max(candidates, key=lambda positions: positions[-1]).pop()] = position
        elif mark in still_open and not (mark in "'\"" and text[position - 1 : position].isalnum()):
            still_open[mark].append(position)
    return pairs


def sentence_ends(text: str, language: str) -> list[int]:
    """List the positions after each sentence, with its closing marks."""
    pairs = paired_marks(text)
    # The splitter would not look inside a pair.
    characters = list(text)
    for position in [*pairs, *pairs.values()]:
        characters[position] = " "
    in_asides: set[int] = set()
    for opening, closing in pairs.items():
        if closing - opening < LONGEST_ASIDE and _GOES_ON.match(text, closing + 1):
            in_asides.update(range(opening, closing + 2))
    closings = set(pairs.values())

    ends = []
    for end in _possible_ends("".join(characters), language):
        closed = end
        while closed in closings or (closed + 1 in closings and text[closed].isspace()):
            closed += 1
        if closed not in in_asides and not (closed > end and _GOES_ON.match(text, closed)):
            ends.append(closed)
    return ends


def _possible_ends(text: str, language: str) -> list[int]:
    """Only the ends are taken from the splitter, so nothing of the text can get lost in it."""
    ends = set()
    end = 0
    for sentence in _splitter()(language, text):
        sentence = sentence.strip()
        if not sentence or (start := text.find(sentence, end)) < 0:
            continue
        end = start + len(sentence)
        is_ordinal = _WITH_DOTTED_ORDINALS.fullmatch(language) and _ORDINAL.search(sentence[-5:])
        if not (is_ordinal or sentence.endswith((*_BURMESE_PARTICLES, "។"))):
            ends.add(end)
    if not text.isascii():
        ends.update(found.end() for found in _END_IN_SCRIPT.finditer(text))
        ends.update(found.start() for found in _THAI_SPACE.finditer(text))
    return sorted(ends)


@cache
def _splitter() -> Callable[[str, str], Iterable[str]]:
    """sentencex knows each language's abbreviations. But a checkpoint must run with only torch and transformers."""
    try:
        import sentencex
    except ImportError:
        return _at_punctuation
    return sentencex.segment


def _at_punctuation(_: str, line: str) -> Iterator[str]:
    ends = [0]
    for found in _END.finditer(line):
        end = found.end()
        if not line[end : end + 1].islower() and not _ABBREVIATION.search(line[max(ends[-1], end - 12) : end]):
            ends.append(end)
    return (line[start:end] for start, end in pairwise(ends))
