"""The card of a model that was exported as a stock checkpoint."""

from importlib.resources import files
from pathlib import Path

from huggingface_hub import ModelCardData
from jinja2 import Environment, StrictUndefined

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.checkpoints.pieces import vocabulary_of
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.uploading import UNNAMED
from hf_mlmt.settings.languages import language_name
from hf_mlmt.storage.atomic import write_text


def write_stock_card(folder: Path, checkpoint: Checkpoint, language: str | None, provenance: Provenance) -> None:
    """Write a card that has the model's licence, and shows how its family is told the languages."""
    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    target = language or next(iter(config.offered_targets()), None)
    sources = config.source_languages or [name for name in config.target_languages() if name != target]
    before, tokens = "", {}
    if target and (sources or config.naming == "tag"):
        source = next(
            (name for name in sources if f"{name}:{target}" in (config.prefixes or ())), next(iter(sources), None)
        )
        marks, pieces = config.marks(source, target), {one: piece for piece, one in vocabulary_of(tokenizer).items()}
        if config.names_target_in_decoder:
            tags = config.language_tags or {}
            tokens = {"source": pieces[tags[str(source)]].strip("_"), "target": tags[target]}
        elif marks.before_source:
            before = f"{str(tokenizer.decode(list(marks.before_source))).strip()} "
    text = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True).from_string(
        files("hf_mlmt.model_cards").joinpath("stock_template.md").read_text("utf-8")
    )
    card = text.render(
        metadata=ModelCardData(library_name="transformers", pipeline_tag="translation", **provenance.terms).to_yaml(),
        name=UNNAMED,
        target=target and language_name(target),
        before=before,
        tokens=tokens,
        setting="forced_bos_token_id" if config.naming == "first_token" else "decoder_start_token_id",
    )
    write_text(folder / CARD, card)
