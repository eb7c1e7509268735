"""The CTranslate2 engine: translating with an exported model."""

from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import complete_config
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.batches import (
    CPU_BATCH_TOKENS,
    GPU_BATCH_TOKENS,
    Source,
    length_batches,
    length_limit,
)
from hf_mlmt.model.decoding.search import Hypothesis
from hf_mlmt.model.decoding.tuned_search import tuned_settings, without_loops
from hf_mlmt.model.engine import Engine
from hf_mlmt.storage.migrations import search_changes
from hf_mlmt.storage.versions import read_json
from hf_mlmt.translation.ctranslate2_device import device_options
from hf_mlmt.translation.ctranslate2_format import MARKER, source_pieces
from hf_mlmt.translation.ctranslate2_stopping import (
    PATIENCES,
    Ended,
    as_generate_ends,
    doubtful,
    may_have_stopped_early,
)

if TYPE_CHECKING:
    from ctranslate2 import AsyncTranslationResult, Translator


class _Search(NamedTuple):
    translator: "Translator"
    prompt: list[str]  # that every translation begins with
    beams: int
    alternatives: int
    ban: int  # the size of the n-grams that must not be repeated, or 0


class Exported:
    def __init__(self, folder: Path) -> None:
        self.folder, self.facts = folder, read_json(folder / MARKER)
        if self.facts["checkpoint"] is None:
            raise UserError(f"The export in {folder} was cut short. Run mlmt export again.")
        self.config = MlmtConfig.from_dict(self.facts["config"])
        self.tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(folder, config=self.config)
        complete_config(self.config, self.tokenizer)
        self.facts |= search_changes(self.facts, self.config.family is not None)
        self.pieces = source_pieces(self.config, self.tokenizer)
        self._ids = {piece: number for number, piece in enumerate(self.pieces)}
        self._translators: dict[str, Translator] = {}

    def engine(self, language: str | None, beams: int, alternatives: int = 1) -> Engine:
        """Return what translates segments that are all for `language`, which picks the model."""
        language = self.config.resolve_target(language, must_be_trained=False)
        first = self.facts.get("forced_bos_token_id")
        if self.config.names_target_in_decoder:
            first = (self.config.language_tags or {})[str(language)]
        translator, prompt = self._translator(language), [] if first is None else [self.pieces[first]]
        search = _Search(translator, prompt, beams, alternatives, self.facts.get("no_repeat_ngram_size") or 0)
        return Engine(self.config, self.tokenizer, partial(self._decode, search), partial(self._attention, translator))

    def _decode(self, search: _Search, sources: list[Source]) -> list[list[Hypothesis]]:
        found = self._decode_once(search, sources)
        if not (ban := tuned_settings(self.facts)[1]):
            return found

        def with_ban(positions: list[int]) -> list[list[Hypothesis]]:
            return self._decode_once(search._replace(ban=ban), [sources[position] for position in positions])

        return without_loops(found, [source.ids for source in sources], with_ban)

    def _decode_once(self, search: _Search, sources: list[Source]) -> list[list[Hypothesis]]:
        beams, alternatives = search.beams, search.alternatives
        limits = [length_limit(self.config, len(source.ids)) - 1 for source in sources]
        texts = [[self.pieces[piece] for piece in source.ids] for source in sources]
        results: dict[int, list[Ended]] = {}
        waiting = list(range(len(sources)))
        for patience in PATIENCES if beams > 1 else [1]:
            found = self._search(search, patience, [(texts[i], limits[i]) for i in waiting])
            results.update(zip(waiting, self._as_generate(search, [texts[i] for i in waiting], found), strict=True))
            # One that `generate` would have ended sooner has had all the search that it needs.
            whole = (i for i, ended in zip(waiting, found, strict=True) if len(results[i]) == len(ended))
            waiting = [i for i in whole if len(results[i][0].pieces) < limits[i] and may_have_stopped_early(results[i])]
        outputs = []
        for index, limit in enumerate(limits):
            ranked = [([self._ids[piece] for piece in one.pieces[:limit]], one.score) for one in results[index][:beams]]
            outputs.append(
                [Hypothesis(ids, score, len(ids) == limit, n >= alternatives) for n, (ids, score) in enumerate(ranked)]
            )
        return outputs

    def _as_generate(self, search: _Search, sources: list[list[str]], found: list[list[Ended]]) -> list[list[Ended]]:
        """Leave out the hypotheses that ended after `generate` would have stopped."""
        translator, prompt, beams = search.translator, search.prompt, search.beams
        late = [doubtful(ended, beams) for ended in found]
        repeated = [source for source, own in zip(sources, late, strict=True) for _ in own]
        targets = [one.pieces for own in late for one in own]
        scored = iter(translator.score_batch(repeated, targets, max_batch_size=32, max_input_length=0))
        forced = len(prompt) * (self.config.naming != "start_token")  # which costs nothing
        steps = ([[0.0] * forced + next(scored).log_probs[forced:] for _ in own] for own in late)
        return [as_generate_ends(*both, beams, self._length_penalty) for both in zip(found, steps, strict=True)]

    @property
    def _length_penalty(self) -> float:
        choices = self.facts["length_penalty"], tuned_settings(self.facts)[0], 1.0
        return next(penalty for penalty in choices if penalty is not None)

    def _attention(
        self, translator: "Translator", sources: list[Source], labels: list[list[int]]
    ) -> list[torch.Tensor]:
        """Return the attention with which each label is written, for all but the end."""
        eos, starts = self.config.eos_token_id, self.config.naming == "start_token"
        # mBART's language token is the last label, and is also what its decoder starts from.
        prefixes = [ids[-1:] * starts + list(takewhile(lambda one: one != eos, ids)) for ids in labels]
        results = translator.translate_batch(
            [[self.pieces[piece] for piece in source.ids] for source in sources],
            target_prefix=[[self.pieces[piece] for piece in ids] for ids in prefixes],
            max_batch_size=64,
            beam_size=1,
            max_input_length=0,
            max_decoding_length=max(map(len, prefixes)) + 1,
            return_attention=True,
        )
        return [torch.tensor(result.attention[0] or [[0.0]]) for result in results]

    def _search(self, search: _Search, patience: int, rows: list[tuple[list[str], int]]) -> list[list[Ended]]:
        """Each row is a source with the limit of its translation's length."""
        translator, prompt, beams = search.translator, search.prompt, search.beams
        budget = (CPU_BATCH_TOKENS if translator.device == "cpu" else GPU_BATCH_TOKENS) // beams
        pending: dict[int, AsyncTranslationResult] = {}
        shortest = max(0, (self.facts.get("min_length") or 0) - 1)  # Transformers counts the decoder's first token
        for batch in length_batches([len(source) for source, _ in rows], budget):
            sources, limits = zip(*(rows[index] for index in batch), strict=True)
            results = translator.translate_batch(
                list(sources),
                target_prefix=[prompt] * len(batch) if prompt else None,
                beam_size=beams,
                patience=patience,
                num_hypotheses=beams * patience,
                length_penalty=self._length_penalty,
                suppress_sequences=[[self.pieces[piece] for piece in ids] for ids in self.facts["bad_words_ids"] or []],
                return_scores=True,
                max_input_length=0,  # or it would cut a long one
                min_decoding_length=min(shortest, *limits),
                no_repeat_ngram_size=search.ban,
                max_decoding_length=max(limits),
                asynchronous=True,
            )
            pending |= dict(zip(batch, results, strict=True))
        end = int(self.config.naming != "start_token")  # the end takes a step, and a start token does not
        found = (pending[index].result() for index in range(len(rows)))
        both = (zip(result.hypotheses, result.scores, strict=True) for result in found)
        return [[Ended(pieces, score, len(pieces) + end) for pieces, score in own] for own in both]

    def _translator(self, language: str | None) -> "Translator":
        import ctranslate2

        models = self.facts["models"]
        name = next((name for name, languages in models.items() if language in languages), next(iter(models)))
        if name not in self._translators:
            threads, options = torch.get_num_threads(), device_options()
            try:
                self._translators[name] = ctranslate2.Translator(str(self.folder / name), **options)
            except (RuntimeError, ValueError) as error:
                raise UserError(f"CTranslate2 cannot load {self.folder / name}: {error}") from None
            finally:
                torch.set_num_threads(threads)  # loading sets OpenMP's count, which is torch's too
        return self._translators[name]
