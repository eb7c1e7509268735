"""A model that is opened for translating, on either engine."""

from dataclasses import dataclass, replace
from pathlib import Path

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.hardware import has_accelerator
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.batches import DEFAULT_BEAMS
from hf_mlmt.model.pipeline import TranslationPipeline
from hf_mlmt.model.text.segments import Translate
from hf_mlmt.model.text.sentences import by_sentence
from hf_mlmt.settings.languages import language_code
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_format import MARKER
from hf_mlmt.translation.precision import asked_dtype
from hf_mlmt.translation.torch_engine import pipeline

ENGINES = ("torch", "ctranslate2")
# On a CPU a file is translated in windows of this many segments, so that its progress bar moves.
WINDOW_WITH_PROGRESS_BAR = 512


@dataclass(frozen=True)
class Translating:
    """The options of `mlmt translate`. `source` is its `--from`, and the others have their options' names."""

    to: str | None = None
    source: str | None = None
    beams: int = DEFAULT_BEAMS
    split_sentences: bool = True
    engine: str | None = None
    quantization: str | None = None
    nbest: int | None = None
    protect: bool = True
    encoding: str | None = None
    precision: str = "auto"
    batch_size: int | None = None
    glossary: str | None = None
    memory: str | None = None
    with_confidence: bool = False


@dataclass(frozen=True)
class PairTranslator:
    """What translates one pair, and the model's own codes for its languages, which the segments must have."""

    translate: Translate
    source: str | None
    target: str | None


class OpenedModel:
    """A checkpoint or an export, with the options for translating."""

    def __init__(self, model: str, options: Translating, shows_progress: bool = False) -> None:
        self.options = options
        self._shows_progress = shows_progress
        self._opened = _open_for_engine(model, options)
        self.config = self._opened.config

    def directions(self) -> dict[str, list[str]]:
        """Return the targets for each source. It is empty if the model does not say which sources it has."""
        targets = self.config.offered_targets()
        return {source: [target for target in targets if target != source] for source in self.config.known_sources()}

    def for_pair(self, source: str | None, target: str | None) -> PairTranslator:
        """Return what translates a pair, whose languages may be written in any usual way, or left out if implied."""
        config = self.config
        options = self.options
        targets = config.offered_targets()
        if target is None and len(targets) > 1:
            raise UserError(f"Name the target language with --to. The choices are: {', '.join(targets)}.")
        target = config.resolve_target(_as_code(target, config))
        source = config.resolve_source(_as_code(source, config), target)

        alternatives = options.nbest or 1
        beams = max(options.beams, alternatives)
        opened = self._opened
        if isinstance(opened, Exported):
            engine = opened.engine(target, beams, alternatives, options.precision, options.batch_size)
        else:
            engine = opened.engine(num_beams=beams, num_return_sequences=alternatives, batch_size=options.batch_size)
        # No batch is larger than its window, so a GPU and a given batch size keep the usual one.
        has_small_window = self._shows_progress and not has_accelerator() and options.batch_size is None
        window = WINDOW_WITH_PROGRESS_BAR if has_small_window else None
        translate: Translate = replace(engine, protects=options.protect, window=window).translate
        if options.split_sentences:
            translate = by_sentence(translate)
        return PairTranslator(translate, source, target)


def _open_for_engine(model: str, options: Translating) -> "Exported | TranslationPipeline":
    is_export = Path(model, MARKER).exists()
    engine = options.engine or ("ctranslate2" if is_export else "torch")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    dtype = asked_dtype(options.precision)  # A wrong name fails before a model is converted for CTranslate2.
    if engine == "ctranslate2":
        from hf_mlmt.translation.ctranslate2_export import find_export

        return find_export(model, options.quantization, options.source, options.to)
    if is_export:
        raise UserError(f"{model} is for --engine ctranslate2.")
    if options.quantization:
        raise UserError("--quantization is for --engine ctranslate2.")
    return pipeline(model=model, dtype=dtype, src_lang=options.source, tgt_lang=options.to)


def _as_code(spelling: str | None, config: MlmtConfig) -> str | None:
    """Return a language's usual code, unless the model knows this spelling, as for its second tag of one language."""
    if spelling is None or spelling in config.target_languages():
        return spelling
    return language_code(spelling) or spelling
