"""Putting back into a translation the values and the markup that were taken out of its source."""

from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter

from ..decoding.hypotheses import Matrix
from .masking import ANY_STAND_IN, STAND_IN, Masked
from .placement import Gap, align_by_position, place_markup, word_spans
from .quantities import is_checked


def with_whole_stand_ins(masked: Masked, translation: str) -> str:
    """Return a translation in which each stand-in is one word. Some models write `X 1` for `X1`."""
    if not masked.values:
        return translation
    return ANY_STAND_IN.sub(
        lambda match: STAND_IN.format(match[1]) if match[1] in masked.values else match[0], translation
    )


def restore(masked: Masked, translation: str, alignment: Matrix | None, recase: Callable[[str], str]) -> str:
    """Return a translation with its values and its markup. `recase` is applied only to what the model wrote."""
    if not (masked.values or masked.markup or masked.entities):
        return masked.start + recase(translation)

    spans = word_spans(translation)
    if masked.markup:
        if alignment is None:
            alignment = align_by_position(masked.text, translation)
        gaps = place_markup(masked, translation, _with_known_links(alignment, masked.text, translation))
    else:
        gaps = [Gap() for _ in range(len(spans) + 1)]
    _tighten_around_values(gaps, masked, translation, spans)

    texts = [masked.start]
    previous_word = ""
    previous_end = 0
    # An empty word follows the last gap.
    for gap, (start, end) in zip(gaps, [*spans, (0, 0)], strict=True):
        word = _with_values_filled_in(masked, translation[start:end], recase)
        left = _in_rank_order(gap.on_left)
        right = _in_rank_order(gap.on_right)
        space = translation[previous_end:start]
        if gap.is_tight and not _would_fuse(left or previous_word, right or word):
            space = ""
        texts += [left, space, right, word]
        previous_word = word
        previous_end = end
    return "".join(texts)


def _tighten_around_values(gaps: list[Gap], masked: Masked, translation: str, spans: Sequence[tuple[int, int]]) -> None:
    """Mark the gaps beside the stand-ins whose spaces the source did not have."""
    for number, (start, end) in enumerate(spans):
        for match in ANY_STAND_IN.finditer(translation[start:end]):
            value = masked.values.get(match[1])
            if value is None:
                continue
            if value.touches_before and match.start() == 0:
                gaps[number].is_tight = True
            if value.touches_after and match.end() == end - start:
                gaps[number + 1].is_tight = True
            # Some models write a space between a stand-in and a full stop.
            for spaced_stop in (" .", " ,"):
                if translation.startswith(spaced_stop, end) and spaced_stop not in masked.text:
                    gaps[number + 1].is_tight = True


def _in_rank_order(ranked_texts: list[tuple[float, str]]) -> str:
    return "".join(text for _, text in sorted(ranked_texts, key=itemgetter(0)))


def _with_values_filled_in(masked: Masked, word: str, recase: Callable[[str], str]) -> str:
    """Return a word with the values of its stand-ins, and with entities where the source had them."""
    entities = str.maketrans(masked.entities)
    texts = []
    done = 0
    for match in ANY_STAND_IN.finditer(word):
        if match[1] in masked.values:
            texts.append(recase(word[done : match.start()]).translate(entities))
            texts.append(masked.values[match[1]].typed)
            done = match.end()
    texts.append(recase(word[done:]).translate(entities))

    filled = ""
    for text in texts:
        if _would_fuse(filled, text):
            filled += " "
        filled += text
    return filled


def _would_fuse(before: str, after: str) -> bool:
    """Return whether two texts would make one number out of two if nothing stood between them."""
    return before[-1:].isdecimal() and after[:1].isdecimal()


def _with_known_links(alignment: Matrix, source: str, translation: str) -> Matrix:
    """Correct an alignment: a stand-in or a long number comes from itself and from nothing else."""
    source_words = [source[start:end] for start, end in word_spans(source)]
    occurrences = Counter(source_words)
    columns = {word: column for column, word in enumerate(source_words) if occurrences[word] == 1}
    corrected = [list(shares) for shares in alignment]
    for row, (start, end) in enumerate(word_spans(translation)):
        word = translation[start:end]
        if word in columns and (ANY_STAND_IN.fullmatch(word) or is_checked(word)):
            for shares in corrected:
                shares[columns[word]] = 0.0
            corrected[row] = [float(column == columns[word]) for column in range(len(source_words))]
    return corrected
