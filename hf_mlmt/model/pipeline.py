"""The translation pipeline."""

import copy
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from functools import partial
from itertools import count, repeat
from typing import Any, cast

from transformers import Pipeline

from .checking.confidence import calibration_of
from .checking.glossary import Glossary
from .config import MlmtConfig
from .decoding.batches import decode
from .decoding.forcing import attention_of, log_probabilities_of
from .decoding.hypotheses import Hypothesis, Source
from .decoding.overflow import refuse_overflow
from .engine import Engine
from .errors import UserError
from .generation import Languages
from .text.faults import Place
from .text.segments import Segment, Translate, Translation
from .text.sentences import by_sentence
from .tokenizer_check import check_tokenizer

_PIPELINE_ARGUMENTS = (
    "src_lang",
    "tgt_lang",
    "split_sentences",
    "protect",
    "glossary",
    "pivot",
    "output_scores",
    "output_confidence",
)


class TranslationPipeline(Pipeline):
    """`pipe("Good morning.", tgt_lang="gl")` gives `[{"translation_text": ...}]`.

    A list gives a list, and any other iterable an iterator. `tgt_lang` and `src_lang` may be lists, with a language
    for each input, and an input may be a row, `{"text": ..., "tgt_lang": ..., "src_lang": ...}`. Paragraphs and
    documents are translated sentence by sentence, unless `split_sentences=False`. Placeholders, tags and the like
    come through unchanged, unless `protect=False`. `glossary` maps terms to the translations that they must get. A
    direction that the model has learned only through a third language goes through that one, unless `pivot=False`.
    `output_scores=True` adds a `score`, and `output_confidence=True` a `confidence`. Other arguments go to `generate`.
    """

    _load_tokenizer: Any = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False  # type: ignore[assignment]
    tokenizer: Any  # Transformers declares only the slow kind
    exact_model: Any = None  # if `model` is a copy of it that was rounded for a GPU without being asked for

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_tokenizer(self.model, self.tokenizer)
        refuse_overflow(self.config, self.model.dtype)

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        """Save the model and the tokenizer, with the arguments of Transformers' method."""
        Pipeline.save_pretrained(self._with_exact_model(), *args, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """Upload the model and the tokenizer, with the arguments and the result of the model's own method."""
        return self._with_exact_model().model.push_to_hub(repo_id, tokenizer=self.tokenizer, **options)

    def _with_exact_model(self) -> "TranslationPipeline":
        if self.exact_model is None:
            return self
        exact = copy.copy(self)
        exact.model = self.exact_model
        return exact

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        parameters.pop("local_files_only", None)  # `transformers.pipeline` uses it for loading, and passes it on too
        if parameters.pop("truncation", False):
            raise UserError("This pipeline never cuts an input. It translates long text sentence by sentence.")
        own = {name: parameters.pop(name) for name in _PIPELINE_ARGUMENTS if name in parameters}
        return own, parameters.pop("generate_kwargs", {}) | parameters, {}

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **parameters: Any) -> Any:  # type: ignore[override]
        """Translate one input or many.

        Args:
            inputs: A string or a row, or a list or any other iterable of them.
            batch_size: The sentences in a batch. By default a batch is filled up to a number of tokens, which on a
                GPU follows its free memory. A batch that runs out of memory is halved.
            parameters: `tgt_lang`, `src_lang`, `split_sentences`, `protect`, `glossary`, `pivot`, `output_scores`,
                `output_confidence`, and the arguments of `generate`.

        Returns:
            For one input, a list with a `{"translation_text": ...}` for each translation that was asked for. For a
            list, a list with each input's translation, or with its list of several. For any other iterable, an
            iterator over each input's list.
        """
        own, generate, _ = self._sanitize_parameters(**parameters)
        own = self._preprocess_params | own
        generate = self._forward_params | generate | {"batch_size": batch_size or self._batch_size}
        is_single = isinstance(inputs, str | Mapping)
        texts = [inputs] if is_single else inputs
        targets = _for_each_input("tgt_lang", own.get("tgt_lang"), texts)
        sources = _for_each_input("src_lang", own.get("src_lang"), texts)
        self._check_languages(own.get("src_lang"), own.get("tgt_lang"))

        with_confidence = own.get("output_confidence", False)
        engine = replace(
            self.engine(own.get("protect", True), **generate),
            glossary=_as_glossary(own.get("glossary")),
            calibration=calibration_of(self.model) if with_confidence else None,
            pivots=own.get("pivot", True),
        )
        translate: Translate = engine.translate
        if own.get("split_sentences", True):
            translate = by_sentence(translate)
        segments: Iterable[Segment] = map(self.preprocess, texts, targets, sources, count(1))
        if "split_sentences" not in own:
            segments = map(_without_ending, segments)
        with_scores = own.get("output_scores", False)
        results = (self.postprocess(translations, with_scores, with_confidence) for translations in translate(segments))
        if is_single:
            return next(results)
        if isinstance(inputs, list | tuple):
            return [result[0] if len(result) == 1 else result for result in results]
        return results

    def _check_languages(self, src_lang: Languages, tgt_lang: Languages) -> None:
        """Refuse a wrong language now, and not when a stream is first read."""
        for spelling in [tgt_lang] if isinstance(tgt_lang, str) else dict.fromkeys(tgt_lang or ()):
            target = self.config.resolve_target(spelling) if spelling else None
            if target and isinstance(src_lang, str):
                self.config.resolve_source(src_lang, target)

    def engine(self, protects: bool = True, **generate: Any) -> Engine:
        """Return what translates segments with this model, and these arguments of `generate`."""
        search = partial(self._forward, **generate)
        return Engine(
            self.config, self.tokenizer, search, attention_of(self.model), log_probabilities_of(self.model), protects
        )

    def preprocess(  # type: ignore[override]
        self, given: object, tgt_lang: str | None = None, src_lang: str | None = None, number: int = 1
    ) -> Segment:
        """Turn a string or a row into a segment with its languages."""
        place = Place("Input line", number)
        if isinstance(given, Mapping) and ("text" in given or len(given) == 1):
            tgt_lang = given.get("tgt_lang") or tgt_lang
            src_lang = given.get("src_lang") or src_lang
            given = given.get("text", next(iter(given.values())))
        if not isinstance(given, str):
            raise UserError(f"{place} is a {type(given).__name__}, not a string. Of a dataset, pass one column.")
        target = self.config.resolve_target(tgt_lang)
        return Segment(given, target, place, self.config.resolve_source(src_lang, target))

    def _forward(self, sources: list[Source], **generate: Any) -> list[list[Hypothesis]]:  # type: ignore[override]
        return decode(self.model, sources, **generate)

    def postprocess(  # type: ignore[override]
        self, translations: list[Translation], with_scores: bool = False, with_confidence: bool = False
    ) -> list[dict[str, Any]]:
        """Return translations as Transformers' pipelines do."""
        results = []
        for translation in translations:
            result: dict[str, Any] = {"translation_text": translation.text}
            if with_scores:
                result["score"] = translation.score
            if with_confidence:
                result["confidence"] = translation.confidence
            results.append(result)
        return results

    @property
    def config(self) -> MlmtConfig:
        return cast(MlmtConfig, self.model.config)


def _as_glossary(terms: object) -> Glossary | None:
    if terms is not None and not isinstance(terms, Mapping):
        raise UserError(f"glossary is a {type(terms).__name__}, and not a mapping from terms to their translations.")
    return Glossary(terms) if terms else None


def _for_each_input(name: str, languages: Languages, inputs: object) -> Iterable[str | None]:
    if languages is None or isinstance(languages, str):
        return repeat(languages)
    if not isinstance(inputs, Sized) or len(inputs) != len(languages):
        raise UserError(f"A list in {name} needs a list of inputs of the same length.")
    return languages


def _without_ending(segment: Segment) -> Segment:
    """One line, as a file gives it, comes back without its line break. A document keeps all of its own."""
    return segment._replace(text=segment.text.rstrip()) if len(segment.text.splitlines()) == 1 else segment
