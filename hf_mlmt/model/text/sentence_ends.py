"""Where the sentences of a plain text end."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise

import regex

# A quotation or a bracket in the middle of a sentence is not split if it has fewer characters than this.
LONGEST_ASIDE = 100
# Thai ends a sentence with a space. But a space also stands around names and numbers, and between clauses, so it only
# counts between two runs of this many characters.
SHORTEST_THAI_SENTENCE = 20

# Each opening mark is mapped to the marks that may close it.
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
    closing: [opening for opening, closings in _CLOSING_MARKS.items() if closing in closings]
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
    for match in _PAIRED_MARK.finditer(text):
        mark = match[0]
        position = match.start()
        closable = [still_open[opening] for opening in _OPENING_MARKS.get(mark, ()) if still_open[opening]]
        if closable:
            # A mark that could close several kinds of opening closes the latest.
            latest = max(closable, key=lambda positions: positions[-1])
            pairs[latest.pop()] = position
        elif mark in still_open:
            # A straight quote at the end of a word opens nothing.
            ends_word = mark in "'\"" and text[position - 1 : position].isalnum()
            if not ends_word:
                still_open[mark].append(position)
    return pairs


def sentence_ends(text: str, language: str) -> list[int]:
    """List the position after each sentence. A sentence includes the quotation marks and brackets that close it."""
    pairs = paired_marks(text)
    closings = set(pairs.values())
    # The splitter does not look inside a pair of marks, so it gets spaces in their place.
    characters = list(text)
    for position in [*pairs, *closings]:
        characters[position] = " "
    in_asides: set[int] = set()
    for opening, closing in pairs.items():
        if closing - opening < LONGEST_ASIDE and _GOES_ON.match(text, closing + 1):
            in_asides.update(range(opening, closing + 2))

    ends = []
    for bare_end in _possible_ends("".join(characters), language):
        end = bare_end
        while end in closings or (end + 1 in closings and text[end].isspace()):
            end += 1
        goes_on_after_marks = end > bare_end and _GOES_ON.match(text, end)
        if end not in in_asides and not goes_on_after_marks:
            ends.append(end)
    return ends


def _possible_ends(text: str, language: str) -> list[int]:
    """List the ends that the splitter and our rules find. No text is taken from the splitter, so none can get lost."""
    ends = set()
    end = 0
    for sentence in _splitter()(language, text):
        sentence = sentence.strip()
        start = text.find(sentence, end)
        if not sentence or start < 0:
            continue
        end = start + len(sentence)
        ends_in_ordinal = _WITH_DOTTED_ORDINALS.fullmatch(language) and _ORDINAL.search(sentence[-5:])
        # A Burmese particle ends no sentence, and Khmer's full stop is left to `_END_IN_SCRIPT`.
        if not (ends_in_ordinal or sentence.endswith((*_BURMESE_PARTICLES, "។"))):
            ends.add(end)
    if not text.isascii():
        ends.update(match.end() for match in _END_IN_SCRIPT.finditer(text))
        ends.update(match.start() for match in _THAI_SPACE.finditer(text))
    return sorted(ends)


@cache
def _splitter() -> Callable[[str, str], Iterable[str]]:
    """Return sentencex's splitter, which knows each language's abbreviations, or a simple one if it is not installed.

    A checkpoint must run with only torch and transformers.
    """
    try:
        import sentencex
    except ImportError:
        return _at_punctuation
    return sentencex.segment


def _at_punctuation(_language: str, line: str) -> Iterator[str]:
    """Split a line after its full stops and the like, except after an abbreviation or before a lowercase letter."""
    ends = [0]
    for match in _END.finditer(line):
        end = match.end()
        last_characters = line[max(ends[-1], end - 12) : end]
        if not line[end : end + 1].islower() and not _ABBREVIATION.search(last_characters):
            ends.append(end)
    return (line[start:end] for start, end in pairwise(ends))
