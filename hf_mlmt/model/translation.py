"""The translation pipeline."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice, repeat
from typing import Any

import torch
from transformers import Pipeline

from .decoding import check_length, decode
from .errors import UserError
from .sentences import Segment, Translate, by_sentence

WINDOW = 2048  # inputs of a stream that are sorted by length together
_OWN = ("src_lang", "tgt_lang", "split_sentences")
# Of the pipeline in Transformers 4, and without effect here.
_ACCEPTED = ("local_files_only", "clean_up_tokenization_spaces", "return_text", "num_workers")


class TranslationPipeline(Pipeline):
    """`pipe("Good morning.", tgt_lang="gl")` gives `[{"translation_text": ...}]`.

    A list gives a list, and any other iterable an iterator. `tgt_lang` may be a list, one for each input, and an
    input may be a row, `{"text": ..., "tgt_lang": ...}`. `split_sentences=True` takes paragraphs and documents.
    Other arguments go to `generate`.
    """

    _load_tokenizer: Any = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False  # type: ignore[assignment]
    tokenizer: Any

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        for unused in _ACCEPTED:
            parameters.pop(unused, None)
        if parameters.pop("truncation", False):
            raise UserError("This pipeline never cuts an input. For long text, use split_sentences=True.")
        own = {name: parameters.pop(name) for name in _OWN if name in parameters}
        return own, parameters.pop("generate_kwargs", {}) | parameters, {}

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **parameters: Any) -> Any:  # type: ignore[override]
        own, generate, _ = self._sanitize_parameters(**parameters)
        own, config = self._preprocess_params | own, self.model.config
        generate = self._forward_params | generate | {"batch_size": batch_size or self._batch_size}
        language, is_one = own.get("tgt_lang"), isinstance(inputs, str | Mapping)
        texts, is_each = [inputs] if is_one else inputs, isinstance(language, list | tuple)
        if is_each and not (hasattr(texts, "__len__") and len(texts) == len(language or ())):
            raise UserError("A list in tgt_lang needs a list of inputs of the same length.")
        # A wrong language fails now, not when a stream is first read.
        config.check_source(own.get("src_lang"))
        for name in filter(None, (language or ()) if is_each else [language]):
            config.tag_ids(name)
        translate: Translate = partial(translate_segments, self, partial(self.forward, **generate))
        if own.get("split_sentences"):
            if generate.get("num_return_sequences", 1) > 1:
                raise UserError("With split_sentences there is one translation of each input.")
            translate = by_sentence(translate, own.get("src_lang") or next(iter(config.source_languages or ()), None))
        rows = enumerate(zip(texts, (language or ()) if is_each else repeat(language), strict=False), 1)
        results = map(self.postprocess, translate(self.preprocess(*row, number) for number, row in rows))
        if is_one:
            return next(results)
        if isinstance(inputs, list | tuple):
            return [result[0] if len(result) == 1 else result for result in results]
        return results

    def preprocess(self, given: Any, tgt_lang: str | None = None, number: int = 1) -> Segment:  # type: ignore[override]
        place = f"Input line {number}"
        if isinstance(given, Mapping) and ("text" in given or len(given) == 1):
            given, tgt_lang = given.get("text", next(iter(given.values()))), given.get("tgt_lang") or tgt_lang
        if not isinstance(given, str):
            raise UserError(f"{place} is a {type(given).__name__}, not a string. Of a dataset, pass one column.")
        return Segment(given, tgt_lang or self.model.config.untagged_language, place)

    def _forward(self, sources: list[list[int]], **generate: Any) -> list[list[list[int]]]:  # type: ignore[override]
        return decode(self.model, sources, **generate)

    def get_inference_context(self) -> type[torch.inference_mode]:
        return torch.inference_mode  # a step is many small operations, and each is quicker than under no_grad

    def postprocess(self, translations: list[str]) -> list[dict[str, str]]:  # type: ignore[override]
        return [{"translation_text": text} for text in translations]

    @property
    def config(self) -> Any:
        return self.model.config


def translate_segments(
    engine: Any, run: Callable[[list[list[int]]], list[list[list[int]]]], segments: Iterable[Segment]
) -> Iterator[list[str]]:
    """`engine` has a `config` and a `tokenizer`, and `run` turns sources into outputs. A blank stays blank."""
    segments = iter(segments)
    while window := list(islice(segments, WINDOW)):
        encoded = engine.tokenizer([as_text(segment.text) for segment in window], verbose=False)["input_ids"]
        sources = [engine.config.tag_ids(segment.language) + ids for segment, ids in zip(window, encoded, strict=True)]
        for segment, source in zip(window, sources, strict=True):
            check_length(engine, source, segment.place)
        outputs = iter(run([source for segment, source in zip(window, sources, strict=True) if segment.text.strip()]))
        for segment in window:
            found = next(outputs) if segment.text.strip() else [[]]
            yield [one_line(engine.tokenizer.decode(ids, skip_special_tokens=True)) for ids in found]


def as_text(text: str) -> str:
    """An imported model's MarianTokenizer would take a leading `>>de<<` for a tag, but not after a space."""
    return f" {text}" if text.startswith(">>") else text


def one_line(text: str) -> str:
    """Byte pieces can spell a line break, which would shift every later line of a file."""
    return " ".join(text.splitlines()).strip()
