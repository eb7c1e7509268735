"""Text in a source language alone, which the whole model translates so that the small one can learn from it."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.inventory import Inventory
from hf_mlmt.data.monolingual import monolingual_files, monolingual_sample
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import ALL, Pair, parse_pairs
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.atomic import PARTIAL, write_text
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.recipes import batches_per_step
from hf_mlmt.translation.ctranslate2_export import export_ctranslate2
from hf_mlmt.translation.ctranslate2_spec import can_export
from hf_mlmt.translation.translator import Translator, segments_of

log = logging.getLogger(__name__)

NEED = "shrinking needs text in a source language"
MOST_TRANSLATING_SHARE = 0.3  # of the minutes
MOST_SENTENCES = 1_000_000  # of each pair
USUAL_BATCH_TOKENS = 1536
USUAL_SENTENCE_TOKENS = 16
SENTENCES_PER_PART = 500  # Each part is saved when it is translated.
Translate = Callable[[Pair, list[str]], list[str]]


def pairs_of(data: DataSettings) -> list[Pair]:
    """Return the pairs that are asked for. The parallel text need not have them, unless it is to expand a wildcard."""
    pairs = parse_pairs(str(data.pairs))
    if not any(ALL in pair for pair in pairs):
        return pairs
    if not data.source:
        raise UserError(f"Without --data, `{ALL}` stands for no language. Name each pair, as in en:de,en:fr.")
    return Inventory.of(data).pairs


def files_by_pair(data: DataSettings, pairs: Sequence[Pair]) -> dict[Pair, list[Path]]:
    """Return the files of `data.monolingual` for each pair that has any."""
    files = monolingual_files(data, list(dict.fromkeys(pair.src for pair in pairs)), NEED)
    return {pair: files[pair.src] for pair in pairs if pair.src in files}


def with_translations(request: Recipe, pairs: Sequence[Pair], folder: Path) -> Recipe:
    """Return the request with these pairs' translated text as further sources, in place of the monolingual text."""
    data = request.data
    added = [
        Source(files={language: _file(folder, pair, language) for language in pair}, split="train") for pair in pairs
    ]
    changes: dict[str, object] = {"source": [*data.source, *added], "monolingual": None}
    if data.weights:
        changes["weights"] = [*data.weights, *[1.0] * len(added)]
    return request.updated(data=changes)


def write_translations(
    whole: Checkpoint, weights: str, request: Recipe, files: Mapping[Pair, list[Path]], folder: Path
) -> float:
    """Translate as much of each pair's text as the budget has use and time for, and return the minutes taken.

    Args:
        weights: The model's fingerprint. What it has translated in an earlier start is used again.
    """
    translator = Translator(whole)
    translator.prepare_for(list(files))
    texts = _texts(request, files)
    most_minutes = MOST_TRANSLATING_SHARE * (request.training.minutes or float("inf"))
    minutes = 0.0
    with _quickest(translator, folder) as translate:
        for number, (pair, lines) in enumerate(texts.items(), 1):
            log.info(f"The whole model translates up to {len(lines):,} sentences for {pair}.")
            rows: list[list[str]] = []
            for start in range(0, len(lines), SENTENCES_PER_PART):
                if rows and minutes > most_minutes * number / len(texts):
                    break
                sources = _short_enough(translator, pair, lines[start : start + SENTENCES_PER_PART], request.data)
                file = folder / f"parts/{digest(weights, pair, sources)}.json"
                if not file.exists():
                    _write_part(file, translate, pair, sources)
                part = read_json(file)
                rows += part["rows"]
                minutes += part["minutes"]
            if not rows:
                raise UserError(
                    f"data.monolingual: {files[pair][0]} gives no sentence pair for {pair}. Its lines are in dev or "
                    "test, are longer than data.max_length, or get empty translations."
                )
            for side, language in enumerate(pair):
                write_text(Path(_file(folder, pair, language)), "".join(f"{row[side]}\n" for row in rows))
    return minutes


def is_translated(source: str | Source, folder: Path) -> bool:
    """Return whether a source is one that `with_translations` has added."""
    return isinstance(source, Source) and all(Path(path).parent.name == folder.name for path in source.paths())


def _texts(request: Recipe, files: Mapping[Pair, list[Path]]) -> dict[Pair, list[str]]:
    """Return each pair's sentences in the order in which they are to be translated."""
    training = request.training
    most = MOST_SENTENCES
    if training.max_steps:
        tokens = training.max_steps * batches_per_step(request) * (training.batch_tokens or USUAL_BATCH_TOKENS)
        most = min(most, max(SENTENCES_PER_PART, tokens // USUAL_SENTENCE_TOKENS // len(files)))
    held_out = _held_out_sentences(request.data, list(files))
    texts = {}
    for number, (pair, its_files) in enumerate(files.items()):
        sample = monolingual_sample(its_files, pair.src, most * len(files), request.data)
        lines = [line for line in sample if line not in held_out]
        # Each pair begins at another place, so that together they show the encoder more of the text.
        start = number * len(lines) // len(files)
        texts[pair] = [*lines[start:], *lines[:start]][:most]
    return texts


def _held_out_sentences(data: DataSettings, translated: Sequence[Pair]) -> set[str]:
    """Return the sentences of dev and test. A pair that has neither parallel nor translated text is refused."""
    tables = Inventory.of(data.model_copy(update={"pairs": str(Pair(ALL, ALL))})).tables if data.source else []
    pairs = pairs_of(data)
    present = [pair for pair in pairs if any(table.serves(pair) for _, table in tables)]
    for pair in pairs:
        if pair not in present and pair not in translated:
            raise UserError(f"There is no text for {pair}, neither in --data nor in data.monolingual.")
    if not present:
        return set()
    corpus = Corpus(data.model_copy(update={"pairs": ",".join(map(str, present))}))
    by_language = [*corpus.available("dev").by_language().values(), *corpus.available("test").by_language().values()]
    return {sentence for sentences in by_language for sentence in sentences}


def _short_enough(translator: Translator, pair: Pair, lines: list[str], data: DataSettings) -> list[str]:
    longest = min(data.max_length, translator.checkpoint.config.max_position_embeddings)
    return [
        line for line, source in zip(lines, translator.sources(pair, lines), strict=True) if len(source.ids) <= longest
    ]


def _write_part(file: Path, translate: Translate, pair: Pair, sources: list[str]) -> None:
    started = perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TranslationWarning)  # Such pairs are dropped later, for their lengths.
        translations = translate(pair, sources)
    rows = [[source, translation] for source, translation in zip(sources, translations, strict=True) if translation]
    write_json(file, {"rows": rows, "minutes": (perf_counter() - started) / 60})


@contextmanager
def _quickest(translator: Translator, folder: Path) -> Iterator[Translate]:
    """Yield a greedy search: on a CPU that of CTranslate2 in int8, if it can run the model."""
    device = processes().device
    if device.type != "cpu" or not can_export(translator.checkpoint.config):
        translator.checkpoint.model.to(device)
        yield lambda pair, lines: translator.translate(pair, lines, beams=1)
        return
    # With this name, what a killed command leaves is deleted by the next.
    with TemporaryDirectory(prefix=PARTIAL, dir=folder.parent) as scratch:
        exported = export_ctranslate2(translator.checkpoint, Path(scratch), "int8")

        def translate(pair: Pair, lines: list[str]) -> list[str]:
            engine = exported.engine(pair.tgt, 1)
            return [translations[0].text for translations in engine.translate(segments_of(pair, lines))]

        yield translate


def _file(folder: Path, pair: Pair, language: str) -> str:
    return str(folder / f"{pair.src}_{pair.tgt}.{language}")
