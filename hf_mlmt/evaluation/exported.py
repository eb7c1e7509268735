"""The CTranslate2 engine: translating with an exported model."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, length_batches, length_limit, warn_of_stopped
from hf_mlmt.model.sentences import Segment
from hf_mlmt.model.translation import translate_segments
from hf_mlmt.storage import read_json

MARKER = "export.json"
QUANTIZATIONS = ("float32", "int8")
# A search that may have stopped early is made again with the next patience.
PATIENCES, LAST_STEPS = (2, 8, 32), 2


def group_folder(export: Path, group: int) -> Path:
    return export / f"group-{group + 1}"


def source_pieces(config: MlmtConfig, tokenizer: Any) -> list[str]:
    """CTranslate2 takes pieces, so every id needs one. The target's are the first `vocab_size`."""
    pieces = tokenizer.convert_ids_to_tokens(list(range(min(len(tokenizer), config.vocab_size))))
    pieces += [f"<unused {number}>" for number in range(len(pieces), config.vocab_size)]
    return pieces + [f"<added {language}>" for language in config.added_languages()]


def _may_have_stopped_early(hypotheses: list[list[str]]) -> bool:
    """Whether the best hypothesis, which comes first, ended in the last steps of the search.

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
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, config=self.config)
        self.pieces = source_pieces(self.config, self.tokenizer)
        self._translators: dict[str, Any] = {}

    def translate(self, segments: Iterable[Segment], language: str | None, beams: int) -> Iterator[list[str]]:
        """The segments must all be for `language`, which picks the model."""
        return translate_segments(self, partial(self._decode, self._translator(language), beams), segments)

    def _decode(self, translator: Any, beams: int, sources: list[list[int]]) -> list[list[list[int]]]:
        limits = [length_limit(self, len(source)) - 1 for source in sources]
        results: dict[int, Any] = {}
        waiting = list(range(len(sources)))
        for patience in PATIENCES if beams > 1 else [1]:
            found = self._search(
                translator, beams, patience, [sources[i] for i in waiting], [limits[i] for i in waiting]
            )
            results |= dict(zip(waiting, found, strict=True))
            ended = [index for index in waiting if len(results[index].hypotheses[0]) < limits[index]]
            waiting = [index for index in ended if _may_have_stopped_early(results[index].hypotheses)]
        outputs = [results[index].hypotheses[0][:limit] for index, limit in enumerate(limits)]
        warn_of_stopped(sum(len(pieces) == limit for pieces, limit in zip(outputs, limits, strict=True)), len(sources))
        return [[self.tokenizer.convert_tokens_to_ids(pieces)] for pieces in outputs]

    def _search(
        self, translator: Any, beams: int, patience: int, sources: list[list[int]], limits: list[int]
    ) -> list[Any]:
        budget = (CPU_BATCH_TOKENS if translator.device == "cpu" else GPU_BATCH_TOKENS) // beams
        pending: dict[int, Any] = {}
        for batch in length_batches([len(source) for source in sources], budget):
            results = translator.translate_batch(
                [[self.pieces[piece] for piece in sources[index]] for index in batch],
                beam_size=beams,
                patience=patience,
                num_hypotheses=beams * patience,
                length_penalty=1.0 if self.facts["length_penalty"] is None else self.facts["length_penalty"],
                suppress_sequences=[[self.pieces[piece] for piece in ids] for ids in self.facts["bad_words_ids"] or []],
                max_input_length=0,  # or it would cut a long one
                min_decoding_length=0,
                max_decoding_length=max(limits[index] for index in batch),
                asynchronous=True,
            )
            pending |= dict(zip(batch, results, strict=True))
        return [pending[index].result() for index in range(len(sources))]

    def _translator(self, language: str | None) -> Any:
        import ctranslate2

        models = self.facts["models"]
        name = next((name for name, languages in models.items() if language in languages), next(iter(models)))
        if name not in self._translators:
            # On a CPU, one batch on each core is quicker than all cores on one batch.
            threads = torch.get_num_threads()
            options = (
                {"device": "cuda"} if torch.cuda.is_available() else {"inter_threads": threads, "intra_threads": 1}
            )
            try:
                self._translators[name] = ctranslate2.Translator(str(self.folder / name), **options)
            except (RuntimeError, ValueError) as error:
                raise UserError(f"CTranslate2 cannot load {self.folder / name}: {error}") from None
            finally:
                torch.set_num_threads(threads)  # loading sets OpenMP's count, which is torch's too
        return self._translators[name]
