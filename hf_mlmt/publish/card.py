"""Writing a new model card."""

import re
import shutil
from importlib.resources import files
from pathlib import Path

from huggingface_hub import ModelCardData
from jinja2 import Environment, StrictUndefined

from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.data.readers.hub import TED
from hf_mlmt.model.base import MlmtPreTrainedModel
from hf_mlmt.model.sharing.plan import PARTS
from hf_mlmt.publish.card_scores import record_losses
from hf_mlmt.publish.example import example_for
from hf_mlmt.publish.provenance import LOCAL_DATA, LOCAL_MODEL, Provenance, public_model, public_recipe, public_source
from hf_mlmt.publish.uploading import UNNAMED
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import file_digest

_TED = re.compile(r"(?i)(^|[^a-z])ted([^a-z]|$)|all_talks")
_STAMP = ".mlmt-card"  # holds the digest of the card as it was written
_TED_TERMS = {"license": "other", "license_name": "non-commercial"}


def public_names(sources: list[str | Source]) -> list[str]:
    """Return what a card calls these recorded sources."""
    return list(dict.fromkeys(str(as_source(public_source(source)).path) for source in sources))


def renew_card(
    staging: Path, out: Path, model: MlmtPreTrainedModel, provenance: Provenance, losses: dict[str, float]
) -> None:
    """Write the card that is to replace the one in `out`. One that the user has edited only gets the new losses."""
    old, stamp = out / CARD, out / _STAMP
    is_edited = old.exists() and not (stamp.exists() and stamp.read_text() == file_digest(old))
    if not is_edited:
        write_card(staging, model, provenance)
    elif staging != out:
        shutil.copyfile(old, staging / CARD)
    record_losses(staging, public_names(provenance.recipe.data.source if provenance.recipe else []), losses)
    if not is_edited:
        write_text(staging / _STAMP, file_digest(staging / CARD))


def write_card(folder: Path, model: MlmtPreTrainedModel, provenance: Provenance) -> None:
    """Write a card with everything but the scores, which `card_scores` adds."""
    config, recipe, plan = model.config, provenance.recipe, model.config.sharing_plan()
    sources, targets = config.source_languages or [], config.offered_targets()
    base = provenance.parent and public_model(provenance.parent)
    data, codes = recipe.data.source if recipe else [], list(dict.fromkeys([*sources, *targets]))
    is_ted, names = any(_TED.search(path) for source in data for path in as_source(source).paths()), public_names(data)
    on_hub = [
        TED if name == "ted" else name.partition(":")[0] for name in names if name not in ("phrasebook", LOCAL_DATA)
    ]
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag="translation",
        language=list(dict.fromkeys(code.partition("-")[0].lower() for code in codes)) or None,
        language_bcp47=[code for code in codes if "-" in code] or None,
        tags=["translation", "hf_mlmt"],
        base_model=None if base == LOCAL_MODEL else base,
        datasets=on_hub or None,
        **(_TED_TERMS if is_ted else provenance.terms),
    )
    groups = [[name for name in group if name in targets] for group in plan.strategy_groups] if plan.is_split else []
    templates = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    templates.filters["languages"] = lambda codes: ", ".join(f"{language_name(code)} (`{code}`)" for code in codes)
    text = templates.from_string(files("hf_mlmt.model_cards").joinpath("template.md").read_text("utf-8")).render(
        metadata=metadata.to_yaml(),
        name=UNNAMED,
        config=config,
        example=example_for(config),
        is_gnmt=config.is_recurrent,
        parameters=model.num_parameters(),
        sources=sources,
        targets=targets,
        groups=[group for group in groups if group],
        shared=[part for part in PARTS if part in plan.shared],
        planned=sorted({name for own in plan.owned.values() for group in own for name in group} & set(targets)),
        base=base,
        base_terms=provenance.terms.get("license_name") or provenance.terms.get("license"),
        data=names,
        is_ted=is_ted,
        recipe=recipe and dump_recipe(public_recipe(recipe)),
    )
    write_text(folder / CARD, text)
