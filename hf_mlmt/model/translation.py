"""The translation pipeline."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any

from transformers import Pipeline

from .decoding import check_length, decode
from .errors import UserError

WINDOW = 512  # inputs of a stream that are sorted by length together


class TranslationPipeline(Pipeline):
    """`pipe("Good morning.", tgt_lang="gl")` gives `[{"translation_text": ...}]`.

    A list gives a list, and any other iterable an iterator. `tgt_lang` may be a list, one for each input.
    `src_lang` is accepted and not needed. Other arguments go to `generate`.
    """

    _load_tokenizer: Any = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False  # type: ignore[assignment]
    tokenizer: Any

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        for unused in ("src_lang", "local_files_only"):
            parameters.pop(unused, None)
        if parameters.pop("truncation", False):
            raise UserError("This pipeline never cuts an input. Split long text into sentences.")
        target = {"tgt_lang": parameters.pop("tgt_lang")} if "tgt_lang" in parameters else {}
        return target, parameters.pop("generate_kwargs", {}) | parameters, {}

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **parameters: Any) -> Any:  # type: ignore[override]
        target, generate, _ = self._sanitize_parameters(**parameters)
        language = (self._preprocess_params | target).get("tgt_lang")
        generate = self._forward_params | generate | {"batch_size": batch_size or self._batch_size}
        texts = [inputs] if isinstance(inputs, str) else inputs
        if isinstance(language, list | tuple) and not (isinstance(texts, list | tuple) and len(texts) == len(language)):
            raise UserError("A list in tgt_lang needs a list of inputs of the same length.")
        for name in language if isinstance(language, list | tuple) else [language]:
            self.model.config.tag_ids(name)  # a wrong language fails now, not when a stream is first read
        results = self._stream(texts, language, generate)
        if isinstance(inputs, str):
            return next(results)
        if isinstance(inputs, list | tuple):
            return [result[0] if len(result) == 1 else result for result in results]
        return results

    def _stream(self, texts: Iterable[Any], language: Any, generate: dict[str, Any]) -> Iterator[list[dict[str, str]]]:
        numbered = enumerate(
            zip(texts, language if isinstance(language, list | tuple) else repeat(language), strict=False), 1
        )
        while window := list(islice(numbered, WINDOW)):
            sources = [self.preprocess(text, target, f"Input line {number}") for number, (text, target) in window]
            outputs = iter(self.forward([source for source in sources if source], **generate))
            for source in sources:
                yield self.postprocess(next(outputs) if source else [[]])

    def preprocess(self, text: Any, tgt_lang: str | None = None, place: str = "The input") -> list[int]:  # type: ignore[override]
        """The source ids, or none for a blank input, which is not sent to the model."""
        if not isinstance(text, str):
            raise UserError(f"{place} is a {type(text).__name__}, not a string. Of a dataset, pass one column.")
        ids = self.model.config.tag_ids(tgt_lang) + self.tokenizer(text, verbose=False)["input_ids"]
        check_length(self.model, ids, place)
        return ids if text.strip() else []

    def _forward(self, sources: list[list[int]], **generate: Any) -> list[list[list[int]]]:  # type: ignore[override]
        return decode(self.model, sources, **generate)

    def postprocess(self, outputs: list[list[int]]) -> list[dict[str, str]]:  # type: ignore[override]
        return [{"translation_text": one_line(self.tokenizer.decode(ids, skip_special_tokens=True))} for ids in outputs]


def one_line(text: str) -> str:
    """Byte pieces can spell a line break, which would shift every later line of a file."""
    return " ".join(text.splitlines()).strip()
