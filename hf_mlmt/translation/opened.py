"""A model that is opened for translating, on either engine. torch is imported only if the engine needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, get_args

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.checking.confidence import CONFIDENCE, Calibration, calibration_of
from hf_mlmt.model.checking.glossary import Glossary
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.languages import LanguageSettings
from hf_mlmt.model.text.segments import Translate
from hf_mlmt.model.text.sentences import by_sentence
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.training import Precision
from hf_mlmt.translation.export_folder import is_export
from hf_mlmt.translation.memory import Memory

ENGINES = ("torch", "ctranslate2")
# On a CPU a file is translated in windows of this many segments, so that its progress bar moves.
WINDOW_WITH_PROGRESS_BAR = 512


@dataclass(frozen=True)
class Translating:
    """The options of `mlmt translate` for the model. `source` is `--from`, and the others have their own names."""

    to: str | None = None
    source: str | None = None
    beams: int = DEFAULT_BEAMS
    split_sentences: bool = True
    engine: str | None = None
    quantization: str | None = None
    nbest: int | None = None
    protect: bool = True
    precision: str = "auto"
    batch_size: int | None = None
    glossary: str | None = None
    memory: str | None = None
    pivot: bool = True


@dataclass(frozen=True)
class PairTranslator:
    """What translates one pair, and the model's own codes for its languages, which the segments must have."""

    translate: Translate
    source: str | None
    target: str | None


class _Loaded(NamedTuple):
    """What the two engines have in common.

    Attributes:
        engine: Translates any of the model's pairs.
        calibration: Gives its translations their confidence.
        is_on_cpu: Whether it runs on the CPU.
        prepare: Takes a source and a target, and loads what they need.
    """

    engine: Engine
    calibration: Calibration
    is_on_cpu: bool
    prepare: Callable[[str | None, str | None], None] = lambda source, target: None


class OpenedModel:
    """A checkpoint or an export, with the options for translating."""

    def __init__(self, model: str, options: Translating, shows_progress: bool = False) -> None:
        self.options = options
        self._loaded = _load(model, options)
        self.config = self._loaded.engine.config
        # No batch is larger than its window, so a GPU and a given batch size keep the usual one.
        has_small_window = shows_progress and self._loaded.is_on_cpu and options.batch_size is None
        self._window = WINDOW_WITH_PROGRESS_BAR if has_small_window else None
        self._glossaries: dict[Pair, Glossary] = {}
        self._memories: dict[Pair, Memory] = {}
        self._has_read_entries = not (options.glossary or options.memory)

    def directions(self) -> dict[str, list[str]]:
        """Return the targets that the model has learned for each source, directly or through a third language.

        It is empty if the model does not say which sources it has.
        """
        config = self.config
        directions = {}
        for source in config.known_sources():
            others = [target for target in config.offered_targets() if target != source]
            targets = list(filter(partial(self._translates, source), others))
            if targets:
                directions[source] = targets
        return directions

    def read_entries(self, pairs: Sequence[Pair]) -> None:
        """Read the glossary and the memory for these pairs. By default they are read for the first pair in use."""
        if self._has_read_entries:
            return
        from hf_mlmt.data.entries import read_entries  # The readers take a while to import.

        if self.options.glossary:
            by_pair = read_entries(self.options.glossary, pairs)
            self._glossaries = {pair: Glossary(entries) for pair, entries in by_pair.items()}
        if self.options.memory:
            by_pair = read_entries(self.options.memory, pairs)
            self._memories = {pair: Memory(entries) for pair, entries in by_pair.items()}
        self._has_read_entries = True

    def for_pair(self, source: str | None, target: str | None, with_confidence: bool = False) -> PairTranslator:
        """Return what translates a pair, whose languages may be written in any usual way, or left out if implied."""
        config = self.config
        options = self.options
        targets = config.offered_targets()
        if target is None and len(targets) > 1:
            raise UserError(f"Name the target language with --to. The choices are: {', '.join(targets)}.")
        target = config.resolve_target(_as_code(target, config))
        source = config.resolve_source(_as_code(source, config), target)
        pair = named_pair(source, target, "A glossary or a memory") if options.glossary or options.memory else None
        if pair:
            self.read_entries([pair])
        self._loaded.prepare(source, target)

        engine = replace(
            self._loaded.engine,
            protects=options.protect,
            window=self._window,
            glossary=self._glossaries.get(pair) if pair else None,
            calibration=self._loaded.calibration if with_confidence else None,
            pivots=options.pivot,
        )
        memory = self._memories.get(pair) if pair else None
        translate: Translate = engine.translate
        if options.split_sentences:
            # A memory may have a whole paragraph, or one of its sentences.
            translate = by_sentence(memory.before(translate) if memory else translate)
        return PairTranslator(memory.before(translate) if memory else translate, source, target)

    def _translates(self, source: str, target: str) -> bool:
        has_pivot = self.options.pivot and self.config.pivot_for(source, target) is not None
        return has_pivot or self.config.was_trained_on(source, target)


def named_pair(source: str | None, target: str | None, what: str) -> Pair:
    """Return a pair whose languages are both known, or say that `what` needs them."""
    if source is None or target is None:
        side, option = ("source", "--from") if source is None else ("target", "--to")
        raise UserError(f"{what} needs the {side} language, which this model does not imply. Name it with {option}.")
    return Pair(source, target)


def _load(model: str, options: Translating) -> _Loaded:
    engine = options.engine or ("ctranslate2" if is_export(model) else "torch")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if options.precision not in get_args(Precision):
        raise unknown("precision", options.precision, get_args(Precision))
    alternatives = options.nbest or 1
    load = _load_for_ctranslate2 if engine == "ctranslate2" else _load_for_torch
    return load(model, options, max(options.beams, alternatives), alternatives)


def _load_for_ctranslate2(model: str, options: Translating, beams: int, alternatives: int) -> _Loaded:
    from hf_mlmt.translation.ctranslate2_device import has_gpu
    from hf_mlmt.translation.ctranslate2_engine import open_export

    if is_export(model):
        exported = open_export(model, options.quantization)
    else:
        from hf_mlmt.translation.ctranslate2_export import find_export

        exported = find_export(model, options.quantization, options.source, options.to)
    engine = exported.engine(beams, alternatives, options.precision, options.batch_size)
    calibration = Calibration.stored(exported.facts.get(CONFIDENCE))
    return _Loaded(engine, calibration, not has_gpu(), partial(exported.load, precision=options.precision))


def _load_for_torch(model: str, options: Translating, beams: int, alternatives: int) -> _Loaded:
    if is_export(model):
        raise UserError(f"{model} is for --engine ctranslate2.")
    if options.quantization:
        raise UserError("--quantization is for --engine ctranslate2.")
    from hf_mlmt.translation.torch_engine import pipeline

    opened = pipeline(model=model, dtype=options.precision, src_lang=options.source, tgt_lang=options.to)
    engine = opened.engine(num_beams=beams, num_return_sequences=alternatives, batch_size=options.batch_size)
    return _Loaded(engine, calibration_of(opened.model), opened.device.type == "cpu")


def _as_code(spelling: str | None, config: LanguageSettings) -> str | None:
    """Return a language's usual code, unless the model knows this spelling, as for its second tag of one language."""
    if spelling is None or spelling in config.target_languages():
        return spelling
    return language_code(spelling) or spelling
