"""`mlmt import`: a pretrained model becomes a folder of ours, with only the languages and subwords that are wanted."""

import logging
from collections.abc import Iterable
from pathlib import Path

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.languages import lacking, with_only, with_pairs
from hf_mlmt.checkpoints.opening import is_stored_as_ours, open_parent
from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.checkpoints.text_encoder.sources import with_trimmed_sources
from hf_mlmt.checkpoints.vocabulary.growing import grown
from hf_mlmt.checkpoints.vocabulary.losses import without_losses
from hf_mlmt.checkpoints.vocabulary.texts import on_likely_sides
from hf_mlmt.checkpoints.vocabulary.trimming import trimmed
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.inventory import Inventory
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.publish.derived import save_derived
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import ALL, Pair
from hf_mlmt.settings.varieties import closest_in_corpus
from hf_mlmt.training.corpora.reading import read_like, trained_with

log = logging.getLogger(__name__)


def import_model(name: str, out: Path, languages: list[str], data: DataSettings) -> MlmtConfig:
    """Convert a model, keep only `languages` if given, fit its vocabulary to the data, and return its config."""
    if not languages and not data.source and is_stored_as_ours(name):
        raise UserError(f"{name} is one of hf_mlmt's own already. With --languages or --data, it can be cut down.")
    if len(languages) == 1:
        raise UserError(f"--languages names the source languages too, as in en,{languages[0]}.")
    corpus = None
    if data.source:
        corpus = _corpus_with(languages, read_like(data, trained_with(name)))

    checkpoint = open_parent(name)
    if checkpoint.config.lacks_decoder or checkpoint.config.has_text_encoder:
        checkpoint = _cut_text_encoder(checkpoint, languages, corpus)
    else:
        checkpoint = _cut_translator(checkpoint, languages, corpus, has_named_pairs=bool(data.pairs))
    save_derived(checkpoint, out, Provenance.of(stored_recipe(name), name))
    return checkpoint.config


def _cut_text_encoder(checkpoint: Checkpoint, languages: list[str], corpus: Corpus | None) -> Checkpoint:
    """Trim the subwords of a text encoder. A decoder on it keeps its own, which were chosen for its targets."""
    config = checkpoint.config
    if languages and config.lacks_decoder and not corpus:
        raise UserError("A text encoder has no list of languages. To trim its subwords, give text in them with --data.")
    if languages and lacking(languages, config.target_languages()):
        checkpoint = with_only(checkpoint, languages)
    if not corpus:
        return checkpoint
    sentences = _sentences_to_fit(corpus)
    left_out = lacking(list(sentences), config.known_sources())
    if left_out:
        log.warning(f"The data has no text in {', '.join(left_out)}, so the model will translate from that badly.")
    return with_trimmed_sources(checkpoint, sentences)


def _cut_translator(
    checkpoint: Checkpoint, languages: list[str], corpus: Corpus | None, has_named_pairs: bool
) -> Checkpoint:
    if corpus and has_named_pairs:
        checkpoint = with_pairs(checkpoint, corpus.pairs)
    if corpus and not languages:
        # What trimming leaves of any other language would be of no use.
        languages = _languages_of(corpus.pairs)
    if languages:
        checkpoint = with_only(checkpoint, languages)
    return _fit_vocabulary(checkpoint, corpus) if corpus else checkpoint


def _sentences_to_fit(corpus: Corpus) -> dict[str, list[str]]:
    """Return each language's train and dev text. Its test text is used only if it has no other."""
    corpus.inventory.report_unread()
    train = corpus.available("train").by_language()
    dev = corpus.available("dev").by_language()
    test = corpus.available("test").by_language()
    sentences = {}
    for language in train | dev | test:
        sentences[language] = [*train.get(language, ()), *dev.get(language, ())] or test[language]
    return sentences


def _fit_vocabulary(checkpoint: Checkpoint, corpus: Corpus) -> Checkpoint:
    """Make the vocabulary carry all splits, and grow and trim it."""
    sentences = _sentences_to_fit(corpus)
    test = corpus.available("test").by_language()
    texts = on_likely_sides(checkpoint, sentences)
    checkpoint, _ = without_losses(checkpoint, [*texts, *on_likely_sides(checkpoint, test)])
    checkpoint = grown(checkpoint, texts, sentences.keys())
    return trimmed(checkpoint, texts)


def _corpus_with(languages: list[str], data: DataSettings) -> Corpus:
    """Return a corpus that has text in each of the languages. If none are given, it has all the data's languages."""
    if data.pairs:
        corpus = Corpus(data)
        pairs = corpus.pairs
    else:
        pairs = _pairs_among(languages, data)
        corpus = Corpus(data.model_copy(update={"pairs": ",".join(sorted(map(str, pairs)))}))
    present = _languages_of(pairs)
    for language in languages:
        if language not in present:
            raise UserError(
                f"The data has no text in {language}, so trimming would drop its subwords. Add some, or leave it out."
            )
    return corpus


def _pairs_among(languages: list[str], data: DataSettings) -> list[Pair]:
    """Return the data's pairs between these languages, each in one direction and under the codes that were given."""
    pairs_in_data = Inventory.of(data.model_copy(update={"pairs": str(Pair(ALL, ALL))})).pairs
    languages_in_data = sorted(_languages_of(pairs_in_data))
    if languages:
        given_code = {closest_in_corpus(language, languages_in_data): language for language in languages}
    else:
        given_code = {language: language for language in languages_in_data}
    pairs = set()
    for source, target in pairs_in_data:
        if source in given_code and target in given_code:
            pairs.add(Pair(*sorted([given_code[source], given_code[target]])))
    if not pairs:
        raise unknown("pair", ":".join(languages[:2]), map(str, pairs_in_data), "in --data")
    return sorted(pairs)


def _languages_of(pairs: Iterable[Pair]) -> list[str]:
    return list(dict.fromkeys(language for pair in pairs for language in pair))
