"""From what the model wrote to the translation, with all that was taken out of its source."""

from collections import Counter
from collections.abc import Callable
from operator import itemgetter

from torch import Tensor

from .masking import ANY_STAND_IN, STAND_IN, Masked
from .placement import Gap, Placement, by_position, word_spans
from .quantities import is_checked


def with_whole_stand_ins(masked: Masked, translation: str) -> str:
    """Return a translation in which each stand-in is one word. Some models write a space into it."""
    if not masked.values:
        return translation
    return ANY_STAND_IN.sub(
        lambda found: STAND_IN.format(found[1]) if found[1] in masked.values else found[0], translation
    )


def restored(masked: Masked, translation: str, alignment: Tensor | None, recase: Callable[[str], str]) -> str:
    """Return a translation with its values and its markup. `recase` is applied to the model's own words."""
    if not (masked.values or masked.marks or masked.entities):
        return masked.start + recase(translation)
    spans = word_spans(translation)
    gaps = [Gap() for _ in range(len(spans) + 1)]
    if masked.marks:
        alignment = by_position(masked.text, translation) if alignment is None else alignment
        gaps = Placement(masked, translation, _with_known_links(alignment, masked.text, translation)).placed()

    words = [_filled(masked, translation[start:end], recase) for start, end in spans]
    for number, (start, end) in enumerate(spans):
        for found in ANY_STAND_IN.finditer(translation[start:end]):
            if value := masked.values.get(found[1]):
                gaps[number].is_tight |= value.touches_before and found.start() == 0
                gaps[number + 1].is_tight |= value.touches_after and found.end() == end - start
                # Some models write a space between a stand-in and a full stop.
                gaps[number + 1].is_tight |= any(
                    translation.startswith(mark, end) and mark not in masked.text for mark in (" .", " ,")
                )

    texts = [masked.start]
    done = 0
    for number, (gap, word, (start, end)) in enumerate(zip(gaps, [*words, ""], [*spans, (0, 0)], strict=True)):
        left, right = (
            "".join(text for _, text in sorted(side, key=itemgetter(0))) for side in (gap.on_left, gap.on_right)
        )
        before = left or (words[number - 1] if number else "")
        is_tight = gap.is_tight and not _would_fuse(before, right or word)
        texts += [left, "" if is_tight else translation[done:start], right, word]
        done = end
    return "".join(texts)


def _filled(masked: Masked, word: str, recase: Callable[[str], str]) -> str:
    """Return a word with the values of its stand-ins, and with entities where the source had them."""
    entities = str.maketrans(masked.entities)
    pieces = []
    done = 0
    for found in ANY_STAND_IN.finditer(word):
        if found[1] in masked.values:
            pieces += [recase(word[done : found.start()]).translate(entities), masked.values[found[1]].typed]
            done = found.end()
    pieces.append(recase(word[done:]).translate(entities))
    filled = ""
    for piece in pieces:
        filled += " " + piece if _would_fuse(filled, piece) else piece
    return filled


def _would_fuse(before: str, after: str) -> bool:
    return before[-1:].isdecimal() and after[:1].isdecimal()


def _with_known_links(alignment: Tensor, source: str, translation: str) -> Tensor:
    """A word that is a stand-in, or a long number, is known to come from itself and from nothing else."""
    source_words = [source[start:end] for start, end in word_spans(source)]
    times = Counter(source_words)
    columns = {word: column for column, word in enumerate(source_words) if times[word] == 1}
    alignment = alignment.clone()
    for row, (start, end) in enumerate(word_spans(translation)):
        word = translation[start:end]
        if word in columns and (ANY_STAND_IN.fullmatch(word) or is_checked(word)):
            alignment[:, columns[word]] = 0
            alignment[row] = 0
            alignment[row, columns[word]] = 1
    return alignment
