"""Dropping from a model the languages and the subwords that some pairs do not need."""

from collections.abc import Sequence

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.folding import for_one_route
from hf_mlmt.checkpoints.languages import with_only
from hf_mlmt.checkpoints.text_encoder.sources import with_trimmed_sources
from hf_mlmt.checkpoints.transfer import ready_for
from hf_mlmt.checkpoints.vocabulary.texts import texts_of
from hf_mlmt.checkpoints.vocabulary.trimming import trimmed
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.pairs import Pair


def check_translates(config: MlmtConfig, pairs: Sequence[Pair], name: str) -> None:
    """Refuse a target that the model has not learned, since nothing could be measured of it or learned from it."""
    offered = config.offered_targets()
    for pair in pairs:
        if offered and config.own_target(pair.tgt) not in offered:
            raise UserError(
                f"{name} does not translate into {pair.tgt}. Fine-tune it for {pair} with mlmt train, and shrink that."
            )


def narrowed(checkpoint: Checkpoint, corpus: Corpus, keep: float) -> Checkpoint:
    """Return a model for only the corpus's pairs, which translates its text as before. The given one is used up.

    Of the common subwords that the text lacks, it has the share `keep` of those that `mlmt import` would leave.
    """
    checkpoint = _with_only_pairs(ready_for(checkpoint, corpus), corpus.pairs)
    texts = texts_of(corpus["train"])
    if not checkpoint.config.has_text_encoder:
        return trimmed(checkpoint, texts, keep)
    # The decoder's subwords were chosen for its targets, and are few.
    sources = {text.language: text.sentences for text in texts if not text.is_target}
    return with_trimmed_sources(checkpoint, sources, keep)


def _with_only_pairs(checkpoint: Checkpoint, pairs: Sequence[Pair]) -> Checkpoint:
    """Where the pairs go through the same weights, those of all other languages are dropped."""
    config = checkpoint.config
    routes = {config.sharing_plan().route_by_language_id[config.language_id(*pair)] for pair in pairs}
    if len(routes) == 1 and not config.added_languages():
        checkpoint = checkpoint._replace(model=for_one_route(checkpoint.model, routes.pop()))
    config = checkpoint.config
    if config.sharing == "full" and not config.plan:
        with_only(checkpoint, list(dict.fromkeys(language for pair in pairs for language in pair)))

    own_pairs = sorted({config.own_pair(*pair) for pair in pairs})
    sources, targets = zip(*(pair.split(":") for pair in own_pairs), strict=True)
    config.trained_pairs = own_pairs
    config.source_languages = sorted(set(sources))
    config.untrained_targets = [target for target in config.target_languages() if target not in targets] or None
    return checkpoint
