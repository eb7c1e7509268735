"""The translation pipeline."""

from collections.abc import Mapping
from functools import partial
from itertools import repeat
from typing import Any, cast

from transformers import Pipeline

from .config import MlmtConfig
from .decoding.batches import Source, decode
from .decoding.search import Hypothesis
from .engine import Engine, attention_of
from .errors import UserError
from .text.faults import Place
from .text.segments import Segment, Translate, Translation
from .text.sentences import by_sentence
from .tokenizer_check import check_tokenizer

_OWN = ("src_lang", "tgt_lang", "split_sentences", "protect", "output_scores")


class TranslationPipeline(Pipeline):
    """`pipe("Good morning.", tgt_lang="gl")` gives `[{"translation_text": ...}]`.

    A list gives a list, and any other iterable an iterator. `tgt_lang` may be a list, one for each input, and an
    input may be a row, `{"text": ..., "tgt_lang": ...}`. Paragraphs and documents are translated sentence by
    sentence, unless `split_sentences=False`. Placeholders, tags and the like come through unchanged, unless
    `protect=False`. `output_scores=True` adds a `score`. Other arguments go to `generate`.
    """

    _load_tokenizer: Any = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False  # type: ignore[assignment]
    tokenizer: Any  # Transformers declares only the slow kind

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_tokenizer(self.model, self.tokenizer)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """Upload the model and the tokenizer, as the model's own method does."""
        return self.model.push_to_hub(repo_id, tokenizer=self.tokenizer, **options)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        parameters.pop("local_files_only", None)  # `transformers.pipeline` uses it for loading, and passes it on too
        if parameters.pop("truncation", False):
            raise UserError("This pipeline never cuts an input. It translates long text sentence by sentence.")
        own = {name: parameters.pop(name) for name in _OWN if name in parameters}
        return own, parameters.pop("generate_kwargs", {}) | parameters, {}

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **parameters: Any) -> Any:  # type: ignore[override]
        own, generate, _ = self._sanitize_parameters(**parameters)
        own, config = self._preprocess_params | own, self.config
        generate = self._forward_params | generate | {"batch_size": batch_size or self._batch_size}
        language, is_one = own.get("tgt_lang"), isinstance(inputs, str | Mapping)
        texts, is_each = [inputs] if is_one else inputs, isinstance(language, list | tuple)
        if is_each and not (hasattr(texts, "__len__") and len(texts) == len(language or ())):
            raise UserError("A list in tgt_lang needs a list of inputs of the same length.")
        # A wrong language fails now, not when a stream is first read.
        for name in dict.fromkeys(filter(None, (language or ()) if is_each else [language])):
            config.resolve_source(own.get("src_lang"), config.resolve_target(name))
        translate: Translate = self.engine(own.get("protect", True), **generate).translate
        if own.get("split_sentences", True):
            translate = by_sentence(translate)
        rows = enumerate(zip(texts, (language or ()) if is_each else repeat(language), strict=False), 1)
        segments = (self.preprocess(*row, own.get("src_lang"), number) for number, row in rows)
        found = translate(segments if "split_sentences" in own else map(_without_ending, segments))
        results = (self.postprocess(translations, own.get("output_scores", False)) for translations in found)
        if is_one:
            return next(results)
        if isinstance(inputs, list | tuple):
            return [result[0] if len(result) == 1 else result for result in results]
        return results

    def engine(self, protects: bool = True, **generate: Any) -> Engine:
        """Return what translates segments with this model, and these arguments of `generate`."""
        return Engine(
            self.config, self.tokenizer, partial(self._forward, **generate), attention_of(self.model), protects
        )

    def preprocess(  # type: ignore[override]
        self, given: object, tgt_lang: str | None = None, src_lang: str | None = None, number: int = 1
    ) -> Segment:
        """Turn a string or a row into a segment with its languages."""
        place = Place("Input line", number)
        if isinstance(given, Mapping) and ("text" in given or len(given) == 1):
            given, tgt_lang = given.get("text", next(iter(given.values()))), given.get("tgt_lang") or tgt_lang
        if not isinstance(given, str):
            raise UserError(f"{place} is a {type(given).__name__}, not a string. Of a dataset, pass one column.")
        target = self.config.resolve_target(tgt_lang)
        return Segment(given, target, place, self.config.resolve_source(src_lang, target))

    def _forward(self, sources: list[Source], **generate: Any) -> list[list[Hypothesis]]:  # type: ignore[override]
        return decode(self.model, sources, **generate)

    def postprocess(self, translations: list[Translation], with_scores: bool = False) -> list[dict[str, Any]]:  # type: ignore[override]
        """Return translations as Transformers' pipelines do."""
        return [{"translation_text": one.text} | ({"score": one.score} if with_scores else {}) for one in translations]

    @property
    def config(self) -> MlmtConfig:
        return cast(MlmtConfig, self.model.config)


def _without_ending(segment: Segment) -> Segment:
    """One line, as a file gives it, comes back without its line break. A document keeps all of its own."""
    return segment._replace(text=segment.text.rstrip()) if len(segment.text.splitlines()) == 1 else segment
