"""The model card."""

import re
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from jinja2 import Environment, StrictUndefined

from hf_mlmt.data.readers.hub import HUB_ID, TED
from hf_mlmt.model.gnmt import GnmtConfig
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.sharing import PARTS
from hf_mlmt.model.uploading import CARD, UNNAMED, is_local
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.loading import dump_recipe, load_recipe
from hf_mlmt.settings.recipe import DESTINATIONS, RECIPE, Recipe
from hf_mlmt.storage import write_text

_TED = re.compile(r"(?i)(^|[^a-z])ted([^a-z]|$)|all_talks")


@dataclass(frozen=True)
class Scored:
    data: list[str]
    split: str
    pairs: dict[str, dict[str, Any]]  # as `mlmt evaluate --json` prints them


@dataclass(frozen=True)
class Provenance:
    recipe: Recipe | None = None
    base_model: str | None = None  # by default the recipe's
    dev_losses: dict[str, float] = field(default_factory=dict)
    scored: Scored | None = None


def public_name(source: str) -> str:
    """A Hub id stays. Of a path, only the last part does."""
    return source if _on_hub(source) else PurePath(source).name or "local"


def _on_hub(source: str) -> bool:
    # A path that has since moved must not pass for an id, so the folder that the docs use never does.
    return bool(HUB_ID.fullmatch(source)) and not source.startswith("runs/") and not is_local(source)


def public_recipe(recipe: Recipe) -> Recipe:
    sections = recipe.model_dump(exclude_none=True)
    sections["data"]["source"] = [public_name(source) for source in recipe.data.source]
    training = {name: value for name, value in sections["training"].items() if name not in DESTINATIONS}
    sections["training"] = {
        name: public_name(value) if isinstance(value, str) and re.search(r"[/\\]", value) else value
        for name, value in training.items()
    }
    return Recipe.model_validate(sections)


def write_card(folder: Path, model: Any, provenance: Provenance) -> None:
    config, recipe, scored = model.config, provenance.recipe, provenance.scored
    plan, sources = config.sharing_plan(), config.source_languages or []
    targets = config.target_languages() or list(filter(None, [config.untagged_language]))
    base, data = provenance.base_model or (recipe and recipe.training.init_from), recipe.data.source if recipe else []
    is_ted, codes = any(_TED.search(source) for source in data), list(dict.fromkeys([*sources, *targets]))
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag="translation",
        language=list(dict.fromkeys(code.partition("-")[0].lower() for code in codes)) or None,
        language_bcp47=[code for code in codes if "-" in code] or None,
        tags=["translation", "hf_mlmt"],
        base_model=base if base and _on_hub(base) else None,
        datasets=[TED if one == "ted" else one.partition(":")[0] for one in data if one == "ted" or _on_hub(one)]
        or None,
        license="other" if is_ted else None,
        license_name="non-commercial" if is_ted else None,
        model_name=UNNAMED,
        eval_results=_results(provenance) or None,
    )
    templates = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    templates.filters["languages"] = lambda codes: ", ".join(f"{language_name(code)} (`{code}`)" for code in codes)
    text = templates.from_string(files("hf_mlmt.model_cards").joinpath("template.md").read_text("utf-8")).render(
        metadata=metadata.to_yaml(),
        name=UNNAMED,
        config=config,
        is_gnmt=isinstance(config, GnmtConfig),
        parameters=model.num_parameters(),
        sources=sources,
        targets=targets,
        groups=plan.groups if plan.routes else [],
        shared=[part for part in PARTS if part in plan.shared],
        base=base and public_name(base),
        data=[public_name(source) for source in data],
        is_ted=is_ted,
        dev_losses=provenance.dev_losses,
        scored=scored,
        scored_on=scored and _names(scored.data),
        recipe=recipe and dump_recipe(public_recipe(recipe)),
    )
    write_text(folder / CARD, text)


def rewrite_card(folder: Path, scored: Scored) -> None:
    recipe = load_recipe(folder / RECIPE) if (folder / RECIPE).exists() else None
    base = ModelCard.load(folder / CARD).data.get("base_model") if (folder / CARD).exists() else None
    write_card(folder, load_checkpoint(folder, gnmt=True)[0], Provenance(recipe, base, scored=scored))


def _results(provenance: Provenance) -> list[EvalResult]:
    def result(data: list[str], split: str, pair: str, metric: str, value: float) -> EvalResult:
        dataset = _names(data) or "unknown"
        where = {"dataset_config": pair.replace(":", "-"), "dataset_split": split}
        return EvalResult("translation", dataset, dataset, metric, round(value, 3), **where)  # type: ignore[arg-type]

    if scored := provenance.scored:
        scores = [(pair, name, found[name]) for pair, found in scored.pairs.items() for name in ("bleu", "chrf")]
        return [result(scored.data, scored.split, *score) for score in scores]
    data = provenance.recipe.data.source if provenance.recipe else []
    return [result(data, "dev", pair, "loss", loss) for pair, loss in provenance.dev_losses.items()]


def _names(data: list[str]) -> str:
    return ", ".join(map(public_name, data))
