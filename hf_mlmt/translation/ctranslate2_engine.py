"""The CTranslate2 engine: translating with an exported model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import torch

from hf_mlmt.checkpoints.checkpoint import complete_config
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.batches import (
    CPU_BATCH_TOKENS,
    GPU_BATCH_TOKENS,
    Source,
    check_batch_size,
    length_batches,
    length_limit,
)
from hf_mlmt.model.decoding.memory import Halving
from hf_mlmt.model.decoding.overflow import refuse_overflow
from hf_mlmt.model.decoding.search import Hypothesis
from hf_mlmt.model.decoding.tuned_search import tuned_settings, without_loops
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.text.tokenizer import stored_tokenizer
from hf_mlmt.storage.old_configs import search_changes
from hf_mlmt.storage.versions import read_json
from hf_mlmt.translation.ctranslate2_device import compute_type, device_options
from hf_mlmt.translation.ctranslate2_format import MARKER, model_name, subword_lists
from hf_mlmt.translation.ctranslate2_stopping import (
    PATIENCES,
    Ended,
    as_generate_ends,
    doubtful,
    may_have_stopped_early,
)
from hf_mlmt.translation.precision import asked_dtype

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
        self.config = MlmtConfig.from_dict(self.facts["config"])
        self.tokenizer = stored_tokenizer(folder, self.config)
        complete_config(self.config, self.tokenizer)
        self.facts |= search_changes(self.facts, self.config.family is not None)
        self._source_subwords, self._target_subwords = subword_lists(self.config, self.tokenizer)
        self._target_ids = {subword: number for number, subword in enumerate(self._target_subwords)}
        self._translators: dict[tuple[int, torch.dtype | None], Translator] = {}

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
        self,
        language: str | None,
        beams: int,
        alternatives: int = 1,
        precision: str = "auto",
        batch_size: int | None = None,
    ) -> Engine:
        """Return what translates segments that are all for `language`. They may mix source languages.

        The precision `auto` is the export's own on any device, since CTranslate2's search has the model's precision.
        """
        config = self.config
        dtype = asked_dtype(precision)
        refuse_overflow(config, dtype)
        check_batch_size(batch_size)
        language = config.resolve_target(language, must_be_trained=False)
        group = config.sharing_plan().group_of(language)
        if not config.sharing_plan().routes_by_source:
            self._translator(group, dtype)  # so that a damaged export fails before any text is read
        first_token = self.facts.get("forced_bos_token_id")
        if config.names_target_in_decoder:
            first_token = (config.language_tags or {})[str(language)]
        prompt = [] if first_token is None else [self._target_subwords[first_token]]
        search = _Search(prompt, beams, alternatives, self.facts.get("no_repeat_ngram_size") or 0, batch_size)

        def decode(sources: list[Source]) -> list[list[Hypothesis]]:
            def decode_some(translator: "Translator", rows: list[int]) -> list[list[Hypothesis]]:
                return self._decode(translator, search, [sources[row] for row in rows])

            return self._by_route(sources, dtype, decode_some)

        def attend(sources: list[Source], labels: list[list[int]]) -> list[torch.Tensor]:
            def attend_some(translator: "Translator", rows: list[int]) -> list[torch.Tensor]:
                return self._attention(translator, [sources[row] for row in rows], [labels[row] for row in rows])

            return self._by_route(sources, dtype, attend_some)

        return Engine(config, self.tokenizer, decode, attend)

    def _by_route(
        self, sources: list[Source], dtype: torch.dtype | None, run: Callable[["Translator", list[int]], list[_Result]]
    ) -> list[_Result]:
        """Call `run` with each model and the positions of its sources, and return the results in the sources' order."""
        routes = self.config.sharing_plan().route_by_language_id
        rows_by_route: dict[int, list[int]] = {}
        for row, source in enumerate(sources):
            rows_by_route.setdefault(routes[source.language_id], []).append(row)
        results: dict[int, _Result] = {}
        halving = Halving([source.ids for source in sources])
        for route, rows in rows_by_route.items():
            run_on_route = partial(run, self._translator(route, dtype))
            results.update(zip(rows, halving.run(run_on_route, rows), strict=True))
        return [results[row] for row in range(len(sources))]

    def _decode(self, translator: "Translator", search: _Search, sources: list[Source]) -> list[list[Hypothesis]]:
        hypotheses = self._decode_once(translator, search, sources)
        _, ban = tuned_settings(self.facts)
        if not ban:
            return hypotheses

        def with_ban(positions: list[int]) -> list[list[Hypothesis]]:
            looping = [sources[position] for position in positions]
            return self._decode_once(translator, search._replace(ban=ban), looping)

        return without_loops(hypotheses, [source.ids for source in sources], with_ban)

    def _decode_once(self, translator: "Translator", search: _Search, sources: list[Source]) -> list[list[Hypothesis]]:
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
        self, translator: "Translator", search: _Search, texts: list[list[str]], all_ended: list[list[Ended]]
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

    def _attention(
        self, translator: "Translator", sources: list[Source], labels: list[list[int]]
    ) -> list[torch.Tensor]:
        """Return the attention with which each label is written, for all but the end."""
        eos = self.config.eos_token_id
        prefixes = []
        for ids in labels:
            # mBART's language token is the last label, and is also what its decoder starts from.
            start = ids[-1:] if self.config.naming == "start_token" else []
            before_end = ids[: ids.index(eos)] if eos in ids else ids
            prefixes.append([self._target_subwords[token] for token in start + before_end])
        results = translator.translate_batch(
            [self._as_subwords(source) for source in sources],
            target_prefix=prefixes,
            max_batch_size=ATTENTION_BATCH,
            beam_size=1,
            max_input_length=0,
            max_decoding_length=max(map(len, prefixes)) + 1,
            return_attention=True,
        )
        return [torch.tensor(result.attention[0] or [[0.0]]) for result in results]

    def _search(
        self, translator: "Translator", search: _Search, patience: int, texts: list[list[str]], limits: list[int]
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

    def _translator(self, route: int, dtype: torch.dtype | None) -> "Translator":
        import ctranslate2

        key = (route, dtype)
        if key in self._translators:
            return self._translators[key]
        name = model_name(route)
        if name not in self.facts["models"]:
            sources = ", ".join(self.config.known_sources())
            raise UserError(f"This export has no model for that source language. It translates from: {sources}.")
        threads = torch.get_num_threads()
        options = device_options()
        if dtype is not None:
            quantization = self.facts["quantization"]
            options["compute_type"] = compute_type(
                dtype, quantization, options["device"], options.get("device_index", 0)
            )
        try:
            self._translators[key] = ctranslate2.Translator(str(self.folder / name), **options)
        except (RuntimeError, ValueError) as error:
            raise UserError(f"CTranslate2 cannot load {self.folder / name}: {error}") from None
        finally:
            torch.set_num_threads(threads)  # loading sets OpenMP's count, which is torch's too
        return self._translators[key]
