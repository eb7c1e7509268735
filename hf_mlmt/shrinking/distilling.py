"""The whole model translates source text, and the small one learns from that (Kim and Rush, 2016).

The text is that of the train split and of `data.monolingual`. Its translations become further sources of the run.
"""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.defaults.rounding import two_digits
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.shrinking.source_text import SourceText
from hf_mlmt.storage.atomic import PARTIAL, write_text
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.ctranslate2_export import export_ctranslate2
from hf_mlmt.translation.ctranslate2_spec import can_export
from hf_mlmt.translation.translator import Translator, segments_of

log = logging.getLogger(__name__)

DONE = "translated.json"
MOST_TRANSLATING_SHARE = 0.25  # of the minutes
SENTENCES_PER_PART = 500  # Each part is saved when it is translated.
Translate = Callable[[Pair, list[str]], list[str]]


@dataclass(frozen=True)
class Translations:
    """The whole model's translations in a run's subfolder."""

    folder: Path

    def write(self, whole: Translator, fingerprint: str, texts: Mapping[Pair, SourceText], request: Recipe) -> None:
        """Translate as much of each pair's text as there is time for. What an earlier start has done is used again."""
        most_minutes = MOST_TRANSLATING_SHARE * (request.training.minutes or float("inf"))
        longest = min(request.data.max_length, whole.checkpoint.config.max_position_embeddings)
        minutes = 0.0
        weights = {}
        with _quickest(whole, self.folder.parent) as translate:
            for number, (pair, text) in enumerate(texts.items(), 1):
                log.info(f"The whole model translates up to {len(text.sentences):,} sentences for {pair}.")
                rows: list[list[str]] = []
                for start in range(0, len(text.sentences), SENTENCES_PER_PART):
                    if start and minutes > most_minutes * number / len(texts):
                        break
                    sources = _within(longest, whole, pair, text.sentences[start : start + SENTENCES_PER_PART])
                    file = self.folder / f"parts/{digest(fingerprint, pair, sources)}.json"
                    if not file.exists():
                        _write_part(file, translate, pair, sources)
                    part = read_json(file)
                    rows += part["rows"]
                    minutes += part["minutes"]
                if rows:
                    for side, language in enumerate(pair):
                        write_text(self._file(pair, language), "".join(f"{row[side]}\n" for row in rows))
                    # They are drawn at least as often as the references.
                    weights[str(pair)] = max(1.0, two_digits(text.references / len(rows)))
                elif not text.references:
                    raise UserError(
                        f"data.monolingual gives no sentence pair for {pair}. Its lines are in dev or test, are longer "
                        "than data.max_length, or get empty translations."
                    )
        write_json(self.folder / DONE, {"weights": weights, "minutes": minutes})

    def minutes(self) -> float:
        """Return the time that translating took."""
        return read_json(self.folder / DONE)["minutes"]

    def added_to(self, request: Recipe) -> Recipe:
        """Return the request with the translations as further sources."""
        sources = list(request.data.source)
        weights = list(request.data.weights or [1.0] * len(sources))
        for name, weight in read_json(self.folder / DONE)["weights"].items():
            pair = Pair(*name.split(":"))
            files = {language: str(self._file(pair, language)) for language in pair}
            sources.append(Source(files=files, split="train", encoding="utf-8"))
            weights.append(weight)
        return request.updated(data={"source": sources, "weights": weights})

    def taken_from(self, request: Recipe) -> Recipe:
        """Return the request without these translations, which it has if it is the run's own `recipe.yaml`."""
        data = request.data
        kept = [position for position, source in enumerate(data.source) if not self.is_source(source)]
        if len(kept) == len(data.source):
            return request
        weights = data.weights and [data.weights[position] for position in kept]
        return request.updated(
            data={"source": [data.source[position] for position in kept], "weights": weights or None}
        )

    def is_source(self, source: str | Source) -> bool:
        """Return whether a source is one that `added_to` adds."""
        return all(Path(path).resolve().parent == self.folder.resolve() for path in as_source(source).paths())

    def _file(self, pair: Pair, language: str) -> Path:
        return self.folder / f"{pair.src}_{pair.tgt}.{language}"


def _within(longest: int, whole: Translator, pair: Pair, sentences: Sequence[str]) -> list[str]:
    sources = whole.sources(pair, sentences)
    return [sentence for sentence, source in zip(sentences, sources, strict=True) if len(source.ids) <= longest]


def _write_part(file: Path, translate: Translate, pair: Pair, sources: list[str]) -> None:
    started = perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TranslationWarning)  # Such pairs are dropped later, for their lengths.
        translations = translate(pair, sources)
    # A model can spell any byte, and a file with a zero byte would not be read as text.
    rows = [[source, text] for source, text in zip(sources, translations, strict=True) if text and "\0" not in text]
    write_json(file, {"rows": rows, "minutes": (perf_counter() - started) / 60})


@contextmanager
def _quickest(whole: Translator, run: Path) -> Iterator[Translate]:
    """Yield a greedy search: on a CPU that of CTranslate2 in int8, if it can run the model."""
    device = processes().device
    if device.type != "cpu" or not can_export(whole.checkpoint.config):
        whole.checkpoint.model.to(device)
        yield lambda pair, sentences: whole.translate(pair, sentences, beams=1)
        whole.checkpoint.model.cpu()
        return
    # With this name, what a killed command leaves is deleted by the next.
    with TemporaryDirectory(prefix=PARTIAL, dir=run) as scratch:
        engine = export_ctranslate2(whole.checkpoint, Path(scratch), "int8").engine(beams=1)
        yield lambda pair, sentences: [found[0].text for found in engine.translate(segments_of(pair, sentences))]
