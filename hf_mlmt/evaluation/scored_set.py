"""A model together with the sentences to score it on."""

import logging
from dataclasses import dataclass
from typing import Any

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import describe_dropped
from hf_mlmt.evaluation.metric import bleu_for, none_if_tokenized, score
from hf_mlmt.hardware import processes
from hf_mlmt.model.decoding import DEFAULT_BEAMS
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.translation.ctranslate2_export import find_export
from hf_mlmt.translation.translator import Gates, Translator, segments_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scoring:
    split: str = "test"
    beams: int = DEFAULT_BEAMS
    sentences: int | None = None  # of each pair, spread evenly; by default all
    tokenize: str | None = None
    prefix: str | None = None
    engine: str = "torch"  # ctranslate2 takes no masks


def default_tokenizer(data: DataSettings, language: str, references: list[str]) -> str | None:
    """Return BLEU's tokenizer for text that keeps its tokenisation, which is scored as it is, as in the papers."""
    return none_if_tokenized(language, references) if data.detokenize is False else None


class ScoredSet:
    """The processes share the pairs: `mine` are this one's."""

    def __init__(self, model: str, data: DataSettings, scoring: Scoring) -> None:
        state, self.scoring = processes(), scoring
        with state.main_process_first():
            self.translator, corpus = Translator.load(model, state.device, scoring.prefix), Corpus(data)
            self.translator.prepare_for(corpus.pairs)
            self.exported = find_export(model, "float32") if scoring.engine == "ctranslate2" else None
            corpus.inventory.report_unread()
            self.split = corpus[scoring.split]
        self.pairs, self.texts, self.tokenizers = corpus.pairs, {}, {}
        for pair in self.pairs:
            part = self.split.of(pair)
            if dropped := part.dropped():
                log.warning(f"{pair} {part.name}: not scored: {describe_dropped(dropped)}.")
            self.texts[pair] = part.texts(spread(len(part), min(len(part), scoring.sentences or len(part))))
            self.tokenizers[pair] = scoring.tokenize or default_tokenizer(data, pair.tgt, self.texts[pair][1])
            bleu_for(pair.tgt, self.tokenizers[pair])  # a tokenizer that is missing fails now
        self.mine = self.pairs[state.process_index :: state.num_processes]

    def run(self, pair: Pair, gates: Gates | None = None) -> tuple[list[str], dict[str, Any]]:
        """Return a pair's translations and their scores."""
        sources, references = self.texts[pair]
        if self.exported:
            engine = self.exported.engine(pair.tgt, self.scoring.beams)
            translations = [found[0].text for found in engine.translate(segments_of(pair, sources))]
        else:
            translations = self.translator.translate(pair, sources, self.scoring.beams, gates)
        return translations, score(translations, references, pair.tgt, self.tokenizers[pair])
