"""Tagged back-translation (Caswell et al., 2019): a model in the other direction gives monolingual text a source."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.monolingual import first_sentences, monolingual_files, monolingual_sample
from hf_mlmt.data.sampling import spread
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.checks import LEAST_LEAD, SENTENCES_PER_LANGUAGE, LanguageGuesser
from hf_mlmt.hardware import processes
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.run_folder import BACK_TRANSLATION, RunFolder
from hf_mlmt.storage.run_record import RunRecord
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.corpora.reverse_model import REVERSE_SHARE, named_translator, reverse_recipe
from hf_mlmt.training.run import Request, Run
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

DONE = "done.json"
TAG = "↩ "  # before each synthetic source. In translation, such a sign never reaches the model.
MOST_TRANSLATING_SHARE = 0.15  # of the minutes
MOST_PER_REAL_PAIR = 10  # synthetic sentence pairs in the corpus
DRAWN_PER_REAL_PAIR = 2  # synthetic sentence pairs in the batches
SENTENCES_PER_PART = 2000  # Each part is saved when it is translated.
CHECKED_SENTENCES = 200  # of each monolingual file
MOST_IN_ANOTHER_LANGUAGE = 0.5  # the share of those sentences
Train = Callable[[Recipe, Path], Mapping[str, Any]]  # trains a recipe in a folder, and returns the run's summary


def back_translate(run: Run, request: Recipe, corpus: Corpus, train: Train) -> float:
    """Add synthetic pairs to the corpus if the request has monolingual text. Return the minutes that they took."""
    if not monolingual_files(request.data, corpus.targets):
        return 0.0
    back_translation = BackTranslation(request, corpus, run.path / BACK_TRANSLATION)
    done = back_translation.folder / DONE
    is_done = done.exists()
    processes().wait_for_everyone()
    if not is_done:
        back_translation.make(run.request, train)
    with processes().main_process_first():
        back_translation.add_to_corpus()
    return read_json(done)["minutes"]


@dataclass(frozen=True)
class BackTranslation:
    request: Recipe
    corpus: Corpus
    folder: Path

    def make(self, asked: Request, train: Train) -> None:
        """Write the synthetic pairs. What an earlier start has finished is used again."""
        pairs = self._pairs()
        texts = self._texts(pairs)
        name = self.request.training.back_translator
        translator = named_translator(name, pairs) if name else None
        if processes().is_main_process:
            RunFolder(self.folder).write(RunRecord(asked.settings, asked.settings, asked.inputs))
        minutes = 0.0
        if translator is None:
            self._train_reverse_model(pairs, train)
            minutes = REVERSE_SHARE * (self.request.training.minutes or 0)
        if processes().is_main_process:
            translator = translator or Translator.load(str(self.folder / "model"), processes().device)
            minutes += self._translate(translator, texts)
            write_json(self.folder / DONE, {"minutes": minutes})
        processes().wait_for_everyone()

    def add_to_corpus(self) -> None:
        """Add the synthetic pairs to the train split."""
        for pair in self._pairs():
            if not self._file(pair, pair.tgt).exists():
                continue
            # They are read as a test split, because nothing is held out of that.
            source = Source(files={language: str(self._file(pair, language)) for language in pair}, split="test")
            data = DataSettings(source=[source], pairs=str(pair), detokenize=False, keep_slipped=True)
            synthetic = Corpus(data)["test"].bitexts[0]
            weight = min(1.0, DRAWN_PER_REAL_PAIR * len(self.corpus["train"].of(pair)) / len(synthetic.rows))
            self.corpus.add_to_train([replace(synthetic, weight=weight)])

    def _pairs(self) -> list[Pair]:
        """Return the pairs into a language with monolingual text. Of those, only focus pairs count if there are any."""
        focus = focused(self.request.training.focus, self.corpus.pairs)
        pairs = []
        for language in monolingual_files(self.request.data, self.corpus.targets):
            into_language = [pair for pair in self.corpus.pairs if pair.tgt == language]
            pairs += [pair for pair in into_language if pair in focus] or into_language
        return pairs

    def _texts(self, pairs: list[Pair]) -> dict[Pair, list[str]]:
        """Return the sentences to translate for each pair. The pairs with one target divide its text between them."""
        texts: dict[Pair, list[str]] = {}
        for language, files in monolingual_files(self.request.data, self.corpus.targets).items():
            into_language = [pair for pair in pairs if pair.tgt == language]
            most = MOST_PER_REAL_PAIR * sum(len(self.corpus["train"].of(pair)) for pair in into_language)
            sample = monolingual_sample(files, language, most, self.request.data)
            for position, pair in enumerate(into_language):
                texts[pair] = sample[position :: len(into_language)]
        return texts

    def _train_reverse_model(self, pairs: list[Pair], train: Train) -> None:
        log.info("Training a model in the other direction, to translate the monolingual text.")
        out = self.folder / "model"
        why_unusable = train(reverse_recipe(self.request, self.corpus, pairs, out), out).get("unusable")
        if why_unusable:
            log.warning(
                f"The back-translations will be poor. {why_unusable} Name a better one in training.back_translator, or "
                "give the run more time."
            )

    def _translate(self, translator: Translator, texts: dict[Pair, list[str]]) -> float:
        """Write each pair's files, with as much of its text as there is time for. Return the minutes taken."""
        most_minutes = MOST_TRANSLATING_SHARE * (self.request.training.minutes or 0)
        minutes = 0.0
        for number, (pair, lines) in enumerate(texts.items(), 1):
            rows: list[list[str]] = []
            for start in range(0, len(lines), SENTENCES_PER_PART):
                is_out_of_time = 0 < most_minutes * number / len(texts) < minutes
                if start and is_out_of_time:
                    break
                part = self._part(translator, pair, lines, start)
                rows += part["rows"]
                minutes += part["minutes"]
            log.info(f"Back-translated {len(rows):,} of {len(lines):,} sentences for {pair}.")
            for side, language in enumerate(pair if rows else ()):
                write_text(self._file(pair, language), "".join(f"{row[side]}\n" for row in rows))
        return minutes

    def _part(self, translator: Translator, pair: Pair, lines: list[str], start: int) -> dict[str, Any]:
        """Return the rows of one part of a text and the minutes that they took, translating it unless it is stored."""
        file = self.folder / f"parts/{pair.src}_{pair.tgt}.{start}.json"
        if not file.exists():
            started = perf_counter()
            rows = self._synthetic_rows(translator, pair.reversed(), lines[start : start + SENTENCES_PER_PART])
            write_json(file, {"rows": rows, "minutes": (perf_counter() - started) / 60})
        return read_json(file)

    def _synthetic_rows(self, translator: Translator, direction: Pair, lines: list[str]) -> list[list[str]]:
        encoded = translator.sources(direction, lines)
        longest = self.request.data.max_length
        lines = [line for line, source in zip(lines, encoded, strict=True) if len(source.ids) <= longest]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TranslationWarning)  # Such pairs are dropped later, for their lengths.
            translations = translator.translate(direction, lines, beams=1)
        return [[TAG + translation, line] for translation, line in zip(translations, lines, strict=True) if translation]

    def _file(self, pair: Pair, language: str) -> Path:
        return self.folder / f"{pair.src}_{pair.tgt}.{language}"


def check_languages(files: Mapping[str, Sequence[Path]], corpus: Corpus) -> None:
    """Refuse a monolingual file that reads like another of the corpus's languages."""
    samples = {}
    for pair in corpus.pairs:
        split = corpus["train"].of(pair)
        samples[pair] = split.texts(spread(len(split), min(len(split), SENTENCES_PER_LANGUAGE)))
    guesser = LanguageGuesser(samples)
    for language, language_files in files.items():
        for file in language_files:
            sentences = first_sentences(file, language, CHECKED_SENTENCES, corpus.settings)
            if sentences and (guesser.leads(sentences, language) > LEAST_LEAD).mean() > MOST_IN_ANOTHER_LANGUAGE:
                raise UserError(
                    f"data.monolingual: {file} seems to be in {guesser.likeliest(sentences)}, and back-translation "
                    f"needs text in the target language, {language}."
                )
