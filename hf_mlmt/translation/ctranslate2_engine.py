"""The CTranslate2 engine: translating with an exported model. It imports neither torch nor Transformers."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding.halving import Halving
from hf_mlmt.model.decoding.hypotheses import Hypothesis, Matrix, Source
from hf_mlmt.model.decoding.lengths import (
    BYTE_LENGTH_RATIO,
    CPU_BATCH_TOKENS,
    GPU_BATCH_TOKENS,
    check_batch_size,
    length_batches,
    length_limit,
)
from hf_mlmt.model.decoding.overflow import refuse_overflow
from hf_mlmt.model.decoding.tuned_search import tuned_settings, without_loops
from hf_mlmt.model.engine import Engine
from hf_mlmt.settings.varieties import record_spellings
from hf_mlmt.storage.old_configs import search_changes
from hf_mlmt.storage.versions import read_json
from hf_mlmt.translation.ctranslate2_stopping import (
    PATIENCES,
    Ended,
    as_generate_ends,
    doubtful,
    may_have_stopped_early,
)
from hf_mlmt.translation.export_folder import MARKER, check_quantization, model_name
from hf_mlmt.translation.exported_config import ExportedConfig
from hf_mlmt.translation.exported_tokenizer import ByteTokenizer, exported_tokenizer

if TYPE_CHECKING:
    from ctranslate2 import AsyncTranslationResult, Translator

SCORING_BATCH = 32
ATTENTION_BATCH = 64

_Result = TypeVar("_Result")


class _Search(NamedTuple):
    prompt: list[str]  # that every translation begins with
    beams: int
    alternatives: int
    ban: int  # the size of the n-grams that must not be repeated, or 0
    batch_size: int | None  # in sentences; by default a batch is filled up to a number of tokens


class Exported:
    """A folder that `mlmt export` wrote. Each of its models is loaded when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts = read_json(folder / MARKER)
        if self.facts["checkpoint"] is None:
            raise UserError(f"The export in {folder} was cut short. Run mlmt export again.")
        self.config = ExportedConfig(self.facts["config"])
        self.tokenizer = exported_tokenizer(folder)
        record_spellings(self.config)
        if isinstance(self.tokenizer, ByteTokenizer):
            self.config.length_ratio = self.config.length_ratio or BYTE_LENGTH_RATIO
        self.facts |= search_changes(self.facts, self.config.family is not None)
        self._source_subwords = self._subwords("source")
        self._target_subwords = self._subwords("target")
        self._target_ids = {subword: number for number, subword in enumerate(self._target_subwords)}
        self._translators: dict[tuple[int, str], Translator] = {}

    def _subwords(self, side: str) -> list[str]:
        """Return a subword for every id of a side. A model may lack the last ones, so the longest list is taken."""
        names = (f"{side}_vocabulary.json", "shared_vocabulary.json")
        files = [self.folder / model / name for model in self.facts["models"] for name in names]
        try:
            return json.loads(max(filter(Path.exists, files), key=lambda file: file.stat().st_size).read_bytes())
        except ValueError:
            raise UserError(f"CTranslate2 cannot load {self.folder}: its vocabulary is damaged or missing.") from None

    def directions(self) -> dict[Path, list[str]]:
        """Return each model's folder with the targets that it offers, or its pairs if it is for some sources only."""
        offered = self.config.offered_targets()
        by_folder = {}
        for name, group in self.facts["models"].items():
            targets = [target for target in group if target in offered]
            if group and not targets:
                continue
            if "sources" in self.facts:
                sources = "+".join(self.facts["sources"][name]) or "other sources"
                targets = [f"{sources}:{target}" for target in targets or offered] or [f"from {sources}"]
            by_folder[self.folder / name] = targets
        return by_folder

    def engine(
        self, beams: int, alternatives: int = 1, precision: str = "auto", batch_size: int | None = None
    ) -> Engine:
        """Return what translates segments, which may mix their languages.

        The precision `auto` is the export's own on any device, since CTranslate2's search has the model's precision.
        """
        refuse_overflow(self.config, precision)
        check_batch_size(batch_size)
        search = _Search([], beams, alternatives, self.facts.get("no_repeat_ngram_size") or 0, batch_size)

        def decode(translator: Translator, sources: list[Source]) -> list[list[Hypothesis]]:
            return self._decode(translator, search._replace(prompt=self._prompt(sources[0])), sources)

        return Engine(
            self.config,
            self.tokenizer,
            partial(self._by_language, precision, decode),
            partial(self._by_language, precision, self._attention),
            partial(self._by_language, precision, self._log_probabilities),
        )

    def load(self, source: str | None, target: str | None, precision: str = "auto") -> None:
        """Load a pair's model now, so that a damaged export fails before any text is read."""
        language_id = self.config.language_id(source, self.config.pivot_for(source, target) or target)
        self._translator(language_id, precision)

    def _prompt(self, source: Source) -> list[str]:
        first_token = self.facts.get("forced_bos_token_id")
        if self.config.names_target_in_decoder:
            targets = self.config.target_languages()
            first_token = (self.config.language_tags or {})[targets[source.language_id % len(targets)]]
        return [] if first_token is None else [self._target_subwords[first_token]]

    def _by_language(
        self, precision: str, run: Callable[..., list[_Result]], sources: list[Source], *labels: list[list[int]]
    ) -> list[_Result]:
        """Call `run` with each language's model, sources and any labels. The results are in the sources' order."""
        rows_by_language: dict[int, list[int]] = {}
        for row, source in enumerate(sources):
            rows_by_language.setdefault(source.language_id, []).append(row)

        def run_rows(translator: Translator, rows: list[int]) -> list[_Result]:
            columns: list[Sequence[object]] = [sources, *labels]
            return run(translator, *([column[row] for row in rows] for column in columns))

        results: dict[int, _Result] = {}
        halving = Halving([source.ids for source in sources])
        for language_id, rows in rows_by_language.items():
            run_on_model = partial(run_rows, self._translator(language_id, precision))
            results.update(zip(rows, halving.run(run_on_model, rows), strict=True))
        return [results[row] for row in range(len(sources))]

    def _decode(self, translator: Translator, search: _Search, sources: list[Source]) -> list[list[Hypothesis]]:
        hypotheses = self._decode_once(translator, search, sources)
        _, ban = tuned_settings(self.facts)
        if not ban:
            return hypotheses

        def with_ban(positions: list[int]) -> list[list[Hypothesis]]:
            looping = [sources[position] for position in positions]
            return self._decode_once(translator, search._replace(ban=ban), looping)

        return without_loops(hypotheses, [source.ids for source in sources], with_ban)

    def _decode_once(self, translator: Translator, search: _Search, sources: list[Source]) -> list[list[Hypothesis]]:
        limits = [length_limit(self.config, len(source.ids)) - 1 for source in sources]
        texts = [self._as_subwords(source) for source in sources]
        results: list[list[Ended]] = [[] for _ in sources]
        waiting = list(range(len(sources)))
        for patience in PATIENCES if search.beams > 1 else [1]:
            waiting_texts = [texts[row] for row in waiting]
            all_ended = self._search(translator, search, patience, waiting_texts, [limits[row] for row in waiting])
            all_kept = self._as_generate(translator, search, waiting_texts, all_ended)
            unfinished = []
            for row, ended, kept in zip(waiting, all_ended, all_kept, strict=True):
                results[row] = kept
                # A search that `generate` would have ended sooner has gone on for long enough.
                if len(kept) == len(ended) and len(kept[0].pieces) < limits[row] and may_have_stopped_early(kept):
                    unfinished.append(row)
            waiting = unfinished
        return [self._hypotheses(search, ended, limit) for ended, limit in zip(results, limits, strict=True)]

    def _hypotheses(self, search: _Search, ranked: list[Ended], limit: int) -> list[Hypothesis]:
        hypotheses = []
        for rank, ended in enumerate(ranked[: search.beams]):
            ids = [self._target_ids[subword] for subword in ended.pieces[:limit]]
            hypotheses.append(Hypothesis(ids, ended.score, len(ids) == limit, is_spare=rank >= search.alternatives))
        return hypotheses

    def _as_generate(
        self, translator: Translator, search: _Search, texts: list[list[str]], all_ended: list[list[Ended]]
    ) -> list[list[Ended]]:
        """Leave out the hypotheses that ended after `generate` would have stopped."""
        all_late = [doubtful(ended, search.beams) for ended in all_ended]
        sources = [text for text, late in zip(texts, all_late, strict=True) for _ in late]
        targets = [hypothesis.pieces for late in all_late for hypothesis in late]
        scored = iter(translator.score_batch(sources, targets, max_batch_size=SCORING_BATCH, max_input_length=0))
        # A forced token costs nothing. mBART's prompt is what the decoder starts from, and is not scored at all.
        forced = 0 if self.config.naming == "start_token" else len(search.prompt)
        kept = []
        for ended, late in zip(all_ended, all_late, strict=True):
            log_probabilities = [[0.0] * forced + next(scored).log_probs[forced:] for _ in late]
            kept.append(as_generate_ends(ended, log_probabilities, search.beams, self._length_penalty))
        return kept

    @property
    def _length_penalty(self) -> float:
        tuned, _ = tuned_settings(self.facts)
        return next(penalty for penalty in (self.facts["length_penalty"], tuned, 1.0) if penalty is not None)

    def _as_prefix(self, labels: list[int]) -> list[str]:
        """Return the subwords that a decoder is given to follow some labels, up to their end."""
        eos = self.config.eos_token_id
        # mBART's language token is the last label, and is also what its decoder starts from.
        start = labels[-1:] if self.config.naming == "start_token" else []
        before_end = labels[: labels.index(eos)] if eos in labels else labels
        return [self._target_subwords[token] for token in start + before_end]

    def _log_probabilities(
        self, translator: Translator, sources: list[Source], labels: list[list[int]]
    ) -> list[list[float]]:
        texts = list(map(self._as_subwords, sources))
        targets = list(map(self._as_prefix, labels))
        results = translator.score_batch(texts, targets, max_batch_size=SCORING_BATCH, max_input_length=0)
        return [result.log_probs for result in results]

    def _attention(self, translator: Translator, sources: list[Source], labels: list[list[int]]) -> list[Matrix]:
        """Return the attention with which each label is written, for all but the end."""
        prefixes = list(map(self._as_prefix, labels))
        results = translator.translate_batch(
            [self._as_subwords(source) for source in sources],
            target_prefix=prefixes,
            max_batch_size=ATTENTION_BATCH,
            beam_size=1,
            max_input_length=0,
            max_decoding_length=max(map(len, prefixes)) + 1,
            return_attention=True,
        )
        return [result.attention[0] for result in results]

    def _search(
        self, translator: Translator, search: _Search, patience: int, texts: list[list[str]], limits: list[int]
    ) -> list[list[Ended]]:
        """Return each source's hypotheses, the best first. `limits` has the most tokens of each translation."""
        budget = (CPU_BATCH_TOKENS if translator.device == "cpu" else GPU_BATCH_TOKENS) // search.beams
        shortest = max(0, (self.facts.get("min_length") or 0) - 1)  # Transformers counts the decoder's first token
        banned = [[self._target_subwords[token] for token in ids] for ids in self.facts["bad_words_ids"] or []]
        pending: dict[int, AsyncTranslationResult] = {}
        for batch in length_batches([len(text) for text in texts], budget, search.batch_size):
            batch_limits = [limits[row] for row in batch]
            results = translator.translate_batch(
                [texts[row] for row in batch],
                target_prefix=[search.prompt] * len(batch) if search.prompt else None,
                beam_size=search.beams,
                patience=patience,
                num_hypotheses=search.beams * patience,
                length_penalty=self._length_penalty,
                suppress_sequences=banned,
                return_scores=True,
                max_input_length=0,  # or it would cut a long one
                min_decoding_length=min(shortest, *batch_limits),
                no_repeat_ngram_size=search.ban,
                max_decoding_length=max(batch_limits),
                asynchronous=True,
            )
            pending.update(zip(batch, results, strict=True))

        # The end takes a step and is not among the subwords. A start token is among them, and takes no step.
        further_steps = 0 if self.config.naming == "start_token" else 1
        all_ended = []
        for row in range(len(texts)):
            result = pending[row].result()
            scored = zip(result.hypotheses, result.scores, strict=True)
            all_ended.append([Ended(subwords, score, len(subwords) + further_steps) for subwords, score in scored])
        return all_ended

    def _as_subwords(self, source: Source) -> list[str]:
        return [self._source_subwords[token] for token in source.ids]

    def _translator(self, language_id: int, precision: str) -> Translator:
        from hf_mlmt.translation.ctranslate2_device import open_model  # Training works without CTranslate2.

        route = self.config.sharing_plan().route_by_language_id[language_id]
        if (route, precision) not in self._translators:
            name = model_name(route)
            if name not in self.facts["models"]:
                sources = ", ".join(self.config.known_sources())
                raise UserError(f"This export has no model for that source language. It translates from: {sources}.")
            model = open_model(str(self.folder / name), precision, self.facts["quantization"])
            self._translators[route, precision] = model
        return self._translators[route, precision]


def open_export(name: str, quantization: str | None) -> Exported:
    """Open an export's folder. If a quantization is asked for, it must be the export's own."""
    check_quantization(quantization)
    exported = Exported(Path(name))
    stored = exported.facts["quantization"]
    if quantization not in (None, stored):
        raise UserError(f"{name} was exported in {stored}. For {quantization}, name the checkpoint instead.")
    return exported
