"""The card of a model that was exported as a stock checkpoint."""

from pathlib import Path

from huggingface_hub import ModelCardData

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.model.languages import Marks
from hf_mlmt.publish.example import example_for
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.templates import render_card
from hf_mlmt.publish.uploading import UNNAMED
from hf_mlmt.settings.languages import language_name
from hf_mlmt.storage.atomic import write_text


def write_stock_card(
    folder: Path, checkpoint: Checkpoint, language: str | None, provenance: Provenance, source: str | None = None
) -> None:
    """Write a card that has the model's licence, and shows how its family is told the languages."""
    config = checkpoint.config
    example = example_for(config, language, source)
    marks = config.marks(example.source, example.target) if example else Marks()
    target_name = language_name(example.target) if example and example.target else None
    # Not every tokenizer can be set to a language that was added to it, so language tokens are given by their ids.
    # A tag or a prefix is given as text before the source.
    gives_ids = config.names_target_in_decoder
    text_before_source = "" if gives_ids else str(checkpoint.tokenizer.decode(list(marks.before_source))).strip()
    metadata = ModelCardData(library_name="transformers", pipeline_tag="translation", **provenance.terms)
    text = render_card(
        "stock_template.md",
        metadata=metadata.to_yaml(),
        name=UNNAMED,
        example=example,
        target=target_name,
        marks=marks if gives_ids else None,
        end=config.eos_token_id,
        before=text_before_source,
        setting="forced_bos_token_id" if config.naming == "first_token" else "decoder_start_token_id",
    )
    write_text(folder / CARD, text)
