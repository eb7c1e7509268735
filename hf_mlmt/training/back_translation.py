"""Tagged back-translation (Caswell et al., 2019): a model in the other direction gives monolingual text a source."""

import logging
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.monolingual import monolingual_files, monolingual_sample
from hf_mlmt.hardware import processes
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.settings.recipe import DESTINATIONS, DataSettings, Recipe, without_defaults
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.run_folder import REQUEST, check_same_run
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

FOLDER = "back-translation"
MARKER, DONE = f"{FOLDER}/{REQUEST}", "done.json"
TAG = "↩ "  # before each synthetic source. In translation, such a sign never reaches the model.
REVERSE_SHARE, TRANSLATING_SHARE = 0.3, 0.15  # of the minutes; the second is a limit
MOST_PER_REAL_PAIR, DRAWN_PER_REAL_PAIR = 10, 2  # synthetic pairs in the corpus, and in the batches
SENTENCES_PER_PART = 2000  # which is saved when it is translated
_ONLY_FORWARD = {"sharing", "groups", "plan", "budget", "new_language", "like"}


@dataclass(frozen=True)
class BackTranslation:
    request: Recipe
    corpus: Corpus
    out: Path  # the run's folder

    @property
    def folder(self) -> Path:
        return self.out / FOLDER

    def run(self, inputs: Mapping[str, str], train: Callable[[Recipe, Path], Mapping[str, float]]) -> float:
        """Add the synthetic pairs to the corpus, and make them unless they are stored. Return the minutes that took."""
        pairs, state = self._pairs(), processes()
        is_done = (self.folder / DONE).exists()
        if not (self.out / REQUEST).exists() and (self.out / MARKER).exists():
            check_same_run(self.out, read_json(self.out / MARKER), without_defaults(self.request.flat()), inputs)
        state.wait_for_everyone()
        if not is_done:
            texts = self._texts(pairs)
            if state.is_main_process:
                asked = without_defaults(self.request.flat())
                write_json(self.out / MARKER, {"request": asked, "resolved": asked, "inputs": inputs})
            log.info("Training a model in the other direction, to translate the monolingual text.")
            train(self._reverse(pairs), self.folder / "model")
            if state.is_main_process:
                write_json(self.folder / DONE, {"minutes": self._share(REVERSE_SHARE) + self._translate(texts)})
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

    def _reverse(self, pairs: list[Pair]) -> Recipe:
        training = self.request.training.model_dump(
            exclude_unset=True, exclude={*DESTINATIONS, "focus_share", "last_focus_share", "replanned"}
        )
        training |= {"minutes": self._share(REVERSE_SHARE) or None, "copy_share": 0.0}
        training["focus"] = _backwards(pairs) if len(pairs) < len(self.corpus.pairs) else None
        if steps := self.request.training.max_steps:
            training["max_steps"] = max(1, round(steps * REVERSE_SHARE / (1 - REVERSE_SHARE)))
        if training.get("freeze") == "old":
            del training["freeze"]
        data = self.corpus.settings.model_dump(exclude_unset=True, exclude={"monolingual", "balanced"})
        model = self.request.model.model_dump(exclude_unset=True, exclude=_ONLY_FORWARD)
        sections = {"data": data | {"pairs": _backwards(self.corpus.pairs)}, "model": model, "training": training}
        return Recipe.model_validate(sections)

    def _translate(self, texts: dict[Pair, list[str]]) -> float:
        """Write each pair's files, with as much of its text as there is time for. Return the minutes taken."""
        translator, spent = Translator.load(str(self.folder / "model"), processes().device), 0.0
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


def _backwards(pairs: list[Pair]) -> str:
    return ",".join(f"{pair.tgt}:{pair.src}" for pair in pairs)
