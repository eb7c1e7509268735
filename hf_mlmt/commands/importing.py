"""`mlmt import`: a pretrained model becomes a folder of ours, with only the languages and pieces that are wanted."""

from pathlib import Path

from hf_mlmt.checkpoints.languages import with_only, with_pairs
from hf_mlmt.checkpoints.opening import is_stored_as_ours, open_transformer
from hf_mlmt.checkpoints.recipes import stored_recipe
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
from hf_mlmt.training.reading import read_like, trained_with


def import_model(name: str, out: Path, languages: list[str], data: DataSettings) -> MlmtConfig:
    """Convert a model, keep only `languages` if given, fit its vocabulary to the data, and return its config."""
    if not (languages or data.source) and is_stored_as_ours(name):
        raise UserError(f"{name} is one of hf_mlmt's own already. With --languages or --data, it can be cut down.")
    if len(languages) == 1:
        raise UserError(f"--languages names the source languages too, as in en,{languages[0]}.")
    corpus = _corpus(read_like(data, trained_with(name)), languages) if data.source else None
    checkpoint = open_transformer(name)
    if corpus and data.pairs:
        checkpoint = with_pairs(checkpoint, corpus.pairs)
    # What trimming leaves of any other language would be of no use.
    kept = languages or list(dict.fromkeys(one for pair in corpus.pairs for one in pair) if corpus else ())
    if kept:
        checkpoint = with_only(checkpoint, kept)
    if corpus:
        corpus.inventory.report_unread()
        train, dev, test = (corpus.available(split).by_language() for split in ("train", "dev", "test"))
        sentences = {one: [*train.get(one, ()), *dev.get(one, ())] or test[one] for one in train | dev | test}
        texts = on_likely_sides(checkpoint, sentences)
        checkpoint, _ = without_losses(checkpoint, [*texts, *on_likely_sides(checkpoint, test)])
        checkpoint = trimmed(grown(checkpoint, texts, sentences.keys()), texts)
    save_derived(checkpoint, out, Provenance.of(stored_recipe(name), name))
    return checkpoint.config


def _corpus(data: DataSettings, languages: list[str]) -> Corpus:
    """Return a corpus that has text in each of the languages, or in all that the data has."""
    if data.pairs:
        corpus = Corpus(data)
        present = {one for pair in corpus.pairs for one in pair}
    else:
        found = Inventory.of(data.model_copy(update={"pairs": str(Pair(ALL, ALL))})).pairs
        there = sorted({one for pair in found for one in pair})
        asked = {closest_in_corpus(one, there): one for one in languages} if languages else {one: one for one in there}
        pairs = {Pair(*sorted([asked[a], asked[b]])) for a, b in found if a in asked and b in asked}
        present = {one for pair in pairs for one in pair}
        if not present:
            raise unknown("pair", ":".join(languages[:2]), map(str, found), "in --data")
        corpus = Corpus(data.model_copy(update={"pairs": ",".join(sorted(map(str, pairs)))}))
    if missing := [one for one in languages if one not in present]:
        raise UserError(
            f"The data has no text in {missing[0]}, so trimming would drop its pieces. Add some, or leave it out."
        )
    return corpus
