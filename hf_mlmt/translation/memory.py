"""A translation memory: a segment that has an approved translation gets exactly that."""

from collections.abc import Iterable, Iterator
from itertools import tee

from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.model.text.segments import Segment, Translate, Translation


class Memory:
    """Approved translations. Of two for one source the later holds, so that a correction can be appended."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._targets = {clean(source): target for source, target in entries}

    def before(self, translate: Translate) -> Translate:
        """Return a translator that leaves to this one only the segments that have no approved translation."""

        def translate_others(segments: Iterable[Segment]) -> Iterator[list[Translation]]:
            to_send, to_answer = tee((segment, self._approved(segment)) for segment in segments)
            # A blank takes an approved segment's place, so that the engine never reads far ahead for it.
            sent = (segment._replace(text="", parts=None) if approved else segment for segment, approved in to_send)
            for translations in translate(sent):
                _, approved = next(to_answer)
                yield [Translation(approved, confidence=1.0)] if approved else translations

        return translate_others

    def _approved(self, segment: Segment) -> str | None:
        """Return a segment's approved translation, within the white space that is around the segment."""
        target = self._targets.get(clean(segment.text))
        if target is None:
            return None
        before, _, after = segment.text.partition(segment.text.strip())
        return before + target + after
