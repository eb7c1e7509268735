"""The card of a model that was exported as a stock checkpoint."""

from importlib.resources import files
from pathlib import Path

from huggingface_hub import ModelCardData
from jinja2 import Environment, StrictUndefined

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.model.languages import Marks
from hf_mlmt.publish.example import example_for
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.uploading import UNNAMED
from hf_mlmt.settings.languages import language_name
from hf_mlmt.storage.atomic import write_text


def write_stock_card(folder: Path, checkpoint: Checkpoint, language: str | None, provenance: Provenance) -> None:
    """Write a card that has the model's licence, and shows how its family is told the languages."""
    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    example = example_for(config, language)
    marks = config.marks(example.source, example.target) if example else Marks()
    text = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True).from_string(
        files("hf_mlmt.model_cards").joinpath("stock_template.md").read_text("utf-8")
    )
    card = text.render(
        metadata=ModelCardData(library_name="transformers", pipeline_tag="translation", **provenance.terms).to_yaml(),
        name=UNNAMED,
        example=example,
        target=example and example.target and language_name(example.target),
        # Not every tokenizer can be set to a language that was added to it, so such tokens are given by their ids.
        marks=marks if config.names_target_in_decoder else None,
        end=config.eos_token_id,
        before="" if config.names_target_in_decoder else str(tokenizer.decode(list(marks.before_source))).strip(),
        setting="forced_bos_token_id" if config.naming == "first_token" else "decoder_start_token_id",
    )
    write_text(folder / CARD, card)
