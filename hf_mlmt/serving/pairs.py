"""A model's languages as the API lists them, and the translator for the pair that a request names."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import suppress

from hf_mlmt.errors import UserError
from hf_mlmt.serving.detection import Detection, detect, detect_among
from hf_mlmt.settings.languages import language_code, language_name
from hf_mlmt.translation.opened import OpenedModel, PairTranslator

# Clients may spell a pair in any number of ways, and some models take any source.
MOST_OPEN_PAIRS = 64
CLEAR_CONFIDENCE = 50  # in percent


def first_pair(model: OpenedModel) -> tuple[str | None, str | None]:
    """Return a source and a target that a model has, as far as it names them."""
    pairs = ((source, targets[0]) for source, targets in model.directions().items() if targets)
    return next(pairs, (None, next(iter(model.config.offered_targets()), None)))


class Pairs:
    """The pairs of a model, which only `model_thread` may use."""

    def __init__(self, model: OpenedModel, model_thread: Executor) -> None:
        self._model = model
        self._model_thread = model_thread
        self._open: dict[tuple[str | None, str | None, bool], PairTranslator] = {}
        self.directions = model.directions()
        self.targets = model.config.offered_targets()
        self.first = first_pair(model)

    def listing(self) -> list[dict[str, object]]:
        """Return each language with its targets. A model that names no sources is taken to read all its targets."""
        listed: list[dict[str, object]] = []
        for code in dict.fromkeys([*self.directions, *self.targets]):
            targets = self.directions.get(code, []) if self.directions else [to for to in self.targets if to != code]
            listed.append({"code": code, "name": language_name(code), "targets": targets})
        return listed

    def detect_language(self, texts: list[str]) -> Detection:
        """Return the texts' language. Where that is not clear, as in a short text, it is one of the model's."""
        detected = detect(texts)
        if detected.confidence >= CLEAR_CONFIDENCE or not self.directions:
            return detected
        return detect_among(texts, {*self.directions, *self.targets}) or detected

    def detect_source(self, texts: Iterable[str], target: str | None) -> Detection | None:
        """Return which of a target's sources the texts are in, if that can be told."""
        own_target = target and self._own_target(target)
        sources = [source for source, targets in self.directions.items() if not target or own_target in targets]
        return detect_among(texts, sources)

    async def translator(self, source: str | None, target: str | None, with_confidence: bool) -> PairTranslator:
        """Return what translates a pair. Either language may be left out where the model does not need it."""
        key = (source, target, with_confidence)
        translator = self._open.get(key)
        if translator is None:
            loop = asyncio.get_running_loop()
            translator = await loop.run_in_executor(self._model_thread, self._open_pair, *key)
            self._open[key] = translator
            if len(self._open) > MOST_OPEN_PAIRS:
                del self._open[next(iter(self._open))]
        return translator

    def _open_pair(self, source: str | None, target: str | None, with_confidence: bool) -> PairTranslator:
        if target is None and len(self.targets) > 1:
            raise UserError("The request has no target. GET /languages lists the choices.")
        with suppress(UserError):  # Its message speaks of the command's options.
            translator = self._model.for_pair(source, target, with_confidence=with_confidence)
            if not self._is_untrained(translator.source, translator.target):
                return translator
        if target and self._own_target(target) not in self.targets:
            raise UserError(f"This model cannot translate into '{target}'. GET /languages lists its pairs.")
        named_source = f"'{source}'" if source else "a source that is not named"
        named_target = f" into '{target}'" if target else ""
        raise UserError(
            f"This model cannot translate from {named_source}{named_target}. GET /languages lists its pairs."
        )

    def _own_target(self, spelling: str) -> str:
        return self._model.config.own_target(language_code(spelling) or spelling)

    def _is_untrained(self, source: str | None, target: str | None) -> bool:
        """Return whether the model has both languages but not this pair. A client cannot be warned of that."""
        has_both = source in self._model.config.known_sources() and target in self.targets
        return has_both and source != target and target not in self.directions.get(str(source), [])
