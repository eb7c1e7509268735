"""Tagged back-translation (Caswell et al., 2019): a model in the other direction gives monolingual text a source."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.vocabulary.subwords import has_model_per_side
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.monolingual import first_sentences, monolingual_files, monolingual_sample
from hf_mlmt.data.sampling import spread
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.checks import LEAST_LEAD, SENTENCES_PER_LANGUAGE, LanguageGuesser
from hf_mlmt.hardware import processes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.inherited import DESTINATIONS
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.settings.recipe import Recipe, without_defaults
from hf_mlmt.settings.sources import Source
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.settings.varieties import closest_in_model
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.run_folder import REQUEST, RunFolder, check_same_run
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

FOLDER = "back-translation"
MARKER, DONE = f"{FOLDER}/{REQUEST}", "done.json"
TAG = "↩ "  # before each synthetic source. In translation, such a sign never reaches the model.
REVERSE_SHARE, TRANSLATING_SHARE = 0.3, 0.15  # of the minutes; the second is a limit
MOST_PER_REAL_PAIR, DRAWN_PER_REAL_PAIR = 10, 2  # synthetic pairs in the corpus, and in the batches
SENTENCES_PER_PART = 2000  # which is saved when it is translated
CHECKED_SENTENCES, LEAST_OTHER_LANGUAGE = 200, 0.5  # of a file, and the share of them that make it another language's
Train = Callable[[Recipe, Path], Mapping[str, Any]]  # gives the run's summary
# The settings that a model from nothing takes over from a fine-tuning. The others were chosen for the parent.
_FOR_ANY_MODEL = {*BUDGETS, "focus", "copy_share", "seed", "precision", "use_cpu", "disable_tqdm", "ddp_timeout"}
_ONLY_FORWARD = {"sharing", "groups", "plan", "budget", "new_language", "like"}


@dataclass(frozen=True)
class BackTranslation:
    request: Recipe
    corpus: Corpus
    out: Path  # the run's folder

    @property
    def folder(self) -> Path:
        return self.out / FOLDER

    def run(self, inputs: Mapping[str, str], train: Train) -> float:
        """Add the synthetic pairs to the corpus, and make them unless they are stored. Return the minutes that took."""
        pairs, state = self._pairs(), processes()
        is_done = (self.folder / DONE).exists()
        if not (self.out / REQUEST).exists() and (self.out / MARKER).exists():
            check_same_run(self.out, read_json(self.out / MARKER), without_defaults(self.request.flat()), inputs)
        state.wait_for_everyone()
        if not is_done:
            texts = self._texts(pairs)
            named = self._named_translator(pairs)
            if state.is_main_process:
                asked = without_defaults(self.request.flat())
                write_json(self.out / MARKER, {"request": asked, "resolved": asked, "inputs": inputs})
            if named is None:
                self._train_reverse(pairs, train)
            if state.is_main_process:
                translator = named or Translator.load(str(self.folder / "model"), state.device)
                minutes = (0 if named else self._share(REVERSE_SHARE)) + self._translate(translator, texts)
                write_json(self.folder / DONE, {"minutes": minutes})
            state.wait_for_everyone()
        with state.main_process_first():
            for pair in filter(lambda pair: self._file(pair, pair.tgt).exists(), pairs):
                self._add(pair)
        return read_json(self.folder / DONE)["minutes"]

    def _share(self, share: float) -> float:
        return share * (self.request.training.minutes or 0)

    def _pairs(self) -> list[Pair]:
        """Those into a language with monolingual text, and of them only the focus pairs, if there are any."""
        pairs, focus = [], focused(self.request.training.focus, self.corpus.pairs)
        for language in monolingual_files(self.request.data, self.corpus.targets):
            into = [pair for pair in self.corpus.pairs if pair.tgt == language]
            pairs += [pair for pair in into if pair in focus] or into
        return pairs

    def _texts(self, pairs: list[Pair]) -> dict[Pair, list[str]]:
        """Pairs with one target divide its text between them."""
        texts: dict[Pair, list[str]] = {}
        for language, files in monolingual_files(self.request.data, self.corpus.targets).items():
            into = [pair for pair in pairs if pair.tgt == language]
            most = MOST_PER_REAL_PAIR * sum(len(self.corpus["train"].of(pair)) for pair in into)
            sample = monolingual_sample(files, language, most, self.request.data)
            texts |= {pair: sample[number :: len(into)] for number, pair in enumerate(into)}
        return texts

    def _named_translator(self, pairs: list[Pair]) -> Translator | None:
        if (name := self.request.training.back_translator) is None:
            return None
        translator = Translator.load(name, processes().device)
        backwards = [Pair(pair.tgt, pair.src) for pair in pairs]
        if wrong := [pair for pair in backwards if _goes_another_way(translator.checkpoint.config, pair)]:
            raise UserError(f"training.back_translator: {name} does not translate {wrong[0]}.")
        translator.prepare_for(backwards)
        return translator

    def _train_reverse(self, pairs: list[Pair], train: Train) -> None:
        log.info("Training a model in the other direction, to translate the monolingual text.")
        if unusable := train(self._reverse(pairs), self.folder / "model").get("unusable"):
            log.warning(
                f"The back-translations will be poor. {unusable} Name a better one in training.back_translator, or "
                "give the run more time."
            )

    def _starts_from_nothing(self) -> bool:
        """OPUS-MT has a tokenizer for each side, and has only learned to read the one and to write the other."""
        if (parent := self.request.training.init_from) is None:
            return False
        if begun := RunFolder(self.folder / "model").begun_with():
            return begun.training.init_from is None
        checkpoint = open_transformer(parent)
        backwards = [Pair(pair.tgt, pair.src) for pair in self.corpus.pairs]
        is_one_way = any(_goes_another_way(checkpoint.config, pair) for pair in backwards)
        # One that names no language at all is for a single direction.
        return has_model_per_side(checkpoint.tokenizer) and (is_one_way or not checkpoint.config.offered_targets())

    def _reverse(self, pairs: list[Pair]) -> Recipe:
        training = self.request.training.model_dump(
            exclude_unset=True,
            exclude={*DESTINATIONS, "focus_share", "last_focus_share", "replanned", "back_translator"},
        )
        training |= {"minutes": self._share(REVERSE_SHARE) or None, "copy_share": 0.0}
        training["focus"] = _backwards(pairs) if len(pairs) < len(self.corpus.pairs) else None
        if steps := self.request.training.max_steps:
            training["max_steps"] = max(1, round(steps * REVERSE_SHARE / (1 - REVERSE_SHARE)))
        if training.get("freeze") == "old":
            del training["freeze"]
        data = self.corpus.settings.model_dump(exclude_unset=True, exclude={"monolingual", "balanced"})
        model = self.request.model.model_dump(exclude_unset=True, exclude=_ONLY_FORWARD)
        if self._starts_from_nothing():
            log.info(f"{self.request.training.init_from} translates only one way, so that model starts from nothing.")
            model, training = {}, {name: value for name, value in training.items() if name in _FOR_ANY_MODEL}
        sections = {"data": data | {"pairs": _backwards(self.corpus.pairs)}, "model": model, "training": training}
        return Recipe.model_validate(sections)

    def _translate(self, translator: Translator, texts: dict[Pair, list[str]]) -> float:
        """Write each pair's files, with as much of its text as there is time for. Return the minutes taken."""
        spent = 0.0
        for number, (pair, lines) in enumerate(texts.items(), 1):
            rows: list[list[str]] = []
            for start in range(0, len(lines), SENTENCES_PER_PART):
                if start and 0 < self._share(TRANSLATING_SHARE) * number / len(texts) < spent:
                    break
                if not (file := self.folder / f"parts/{pair.src}_{pair.tgt}.{start}.json").exists():
                    started = perf_counter()
                    found = self._translated(translator, Pair(pair.tgt, pair.src), lines[start:][:SENTENCES_PER_PART])
                    write_json(file, {"rows": found, "minutes": (perf_counter() - started) / 60})
                part = read_json(file)
                rows, spent = rows + part["rows"], spent + part["minutes"]
            log.info(f"Back-translated {len(rows):,} of {len(lines):,} sentences for {pair}.")
            for language, side in zip(pair, zip(*rows, strict=True), strict=False):
                write_text(self._file(pair, language), "".join(f"{text}\n" for text in side))
        return spent

    def _translated(self, translator: Translator, back: Pair, lines: list[str]) -> list[list[str]]:
        sources = translator.sources(back, lines)
        lines = [line for line, one in zip(lines, sources, strict=True) if len(one.ids) <= self.request.data.max_length]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TranslationWarning)  # such pairs are dropped for their lengths
            found = translator.translate(back, lines, beams=1)
        return [[TAG + source, line] for source, line in zip(found, lines, strict=True) if source]

    def _add(self, pair: Pair) -> None:
        # As a test split, of which nothing is held out.
        source = Source(files={language: str(self._file(pair, language)) for language in pair}, split="test")
        data = DataSettings(source=[source], pairs=str(pair), detokenize=False, keep_slipped=True)
        synthetic, real = Corpus(data)["test"].bitexts[0], len(self.corpus["train"].of(pair))
        self.corpus.add_to_train(
            [replace(synthetic, weight=min(1.0, DRAWN_PER_REAL_PAIR * real / len(synthetic.rows)))]
        )

    def _file(self, pair: Pair, language: str) -> Path:
        return self.folder / f"{pair.src}_{pair.tgt}.{language}"


def check_languages(files: Mapping[str, Sequence[Path]], corpus: Corpus) -> None:
    """Refuse a monolingual file that reads like another of the corpus's languages."""
    parts = [corpus["train"].of(pair) for pair in corpus.pairs]
    samples = [part.texts(spread(len(part), min(len(part), SENTENCES_PER_LANGUAGE))) for part in parts]
    guesser = LanguageGuesser(dict(zip(corpus.pairs, samples, strict=True)))
    for language, own in files.items():
        for file in own:
            sentences = first_sentences(file, language, CHECKED_SENTENCES, corpus.settings)
            if sentences and (guesser.leads(sentences, language) > LEAST_LEAD).mean() > LEAST_OTHER_LANGUAGE:
                raise UserError(
                    f"data.monolingual: {file} seems to be in {guesser.likeliest(sentences)}, and back-translation "
                    f"needs text in the target language, {language}."
                )


def _goes_another_way(config: MlmtConfig, pair: Pair) -> bool:
    """Return whether a model says that it has other sources, or other targets."""
    sides = (config.source_languages or [] if config.naming == "tag" else []), config.offered_targets()
    return any(known and not closest_in_model(name, known) for name, known in zip(pair, sides, strict=True))


def _backwards(pairs: list[Pair]) -> str:
    return ",".join(f"{pair.tgt}:{pair.src}" for pair in pairs)
