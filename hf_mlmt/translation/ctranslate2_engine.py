"""The CTranslate2 engine: translating with an exported model."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import record_spellings
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding import (
    CPU_BATCH_TOKENS,
    GPU_BATCH_TOKENS,
    Source,
    length_batches,
    length_limit,
)
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.search import Hypothesis
from hf_mlmt.storage.versions import read_json
from hf_mlmt.translation.ctranslate2_device import device_options
from hf_mlmt.translation.ctranslate2_format import MARKER, source_pieces

if TYPE_CHECKING:
    from ctranslate2 import AsyncTranslationResult, TranslationResult, Translator

# A search that may have stopped early is made again with the next patience.
PATIENCES, LAST_STEPS = (2, 8, 32), 2


def _may_have_stopped_early(hypotheses: list[list[str]]) -> bool:
    """Return whether the best hypothesis, which comes first, ended in the last steps of the search.

    CTranslate2 stops once `patience` times as many hypotheses have ended as there are beams, even if a far better one
    goes on. Those that ended are then beginnings of it, and the longer they are the better they score.
    """
    return len(hypotheses[0]) + LAST_STEPS > max(map(len, hypotheses))


class Exported:
    def __init__(self, folder: Path) -> None:
        self.folder, self.facts = folder, read_json(folder / MARKER)
        if self.facts["checkpoint"] is None:
            raise UserError(f"The export in {folder} was cut short. Run mlmt export again.")
        self.config = MlmtConfig.from_dict(self.facts["config"])
        record_spellings(self.config)
        self.tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(folder, config=self.config)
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
        decode = partial(self._decode, partial(self._search, translator, prompt, beams), beams, alternatives)
        return Engine(self.config, self.tokenizer, decode, partial(self._attention, translator))

    def _decode(
        self, search: Callable[..., list["TranslationResult"]], beams: int, alternatives: int, sources: list[Source]
    ) -> list[list[Hypothesis]]:
        limits = [length_limit(self.config, len(source.ids)) - 1 for source in sources]
        results: dict[int, TranslationResult] = {}
        waiting = list(range(len(sources)))
        for patience in PATIENCES if beams > 1 else [1]:
            found = search(patience, [sources[i].ids for i in waiting], [limits[i] for i in waiting])
            results |= dict(zip(waiting, found, strict=True))
            ended = [index for index in waiting if len(results[index].hypotheses[0]) < limits[index]]
            waiting = [index for index in ended if _may_have_stopped_early(results[index].hypotheses)]
        outputs = []
        for index, limit in enumerate(limits):
            best = zip(results[index].hypotheses[:beams], results[index].scores, strict=False)
            ranked = [([self._ids[piece] for piece in pieces[:limit]], score) for pieces, score in best]
            outputs.append(
                [Hypothesis(ids, score, len(ids) == limit, n >= alternatives) for n, (ids, score) in enumerate(ranked)]
            )
        return outputs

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

    def _search(
        self,
        translator: "Translator",
        prompt: list[str],
        beams: int,
        patience: int,
        sources: list[Sequence[int]],
        limits: list[int],
    ) -> list["TranslationResult"]:
        budget = (CPU_BATCH_TOKENS if translator.device == "cpu" else GPU_BATCH_TOKENS) // beams
        pending: dict[int, AsyncTranslationResult] = {}
        shortest = max(0, (self.facts.get("min_length") or 0) - 1)  # Transformers counts the decoder's first token
        for batch in length_batches([len(source) for source in sources], budget):
            results = translator.translate_batch(
                [[self.pieces[piece] for piece in sources[index]] for index in batch],
                target_prefix=[prompt] * len(batch) if prompt else None,
                beam_size=beams,
                patience=patience,
                num_hypotheses=beams * patience,
                length_penalty=1.0 if self.facts["length_penalty"] is None else self.facts["length_penalty"],
                suppress_sequences=[[self.pieces[piece] for piece in ids] for ids in self.facts["bad_words_ids"] or []],
                return_scores=True,
                max_input_length=0,  # or it would cut a long one
                min_decoding_length=min(shortest, *(limits[index] for index in batch)),
                no_repeat_ngram_size=self.facts.get("no_repeat_ngram_size") or 0,
                max_decoding_length=max(limits[index] for index in batch),
                asynchronous=True,
            )
            pending |= dict(zip(batch, results, strict=True))
        return [pending[index].result() for index in range(len(sources))]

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
