"""`mlmt export`: a model for CTranslate2, or one language of it as a stock checkpoint."""

from pathlib import Path

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.checkpoints.saving import save_once
from hf_mlmt.checkpoints.stock.export import write_stock
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.stock_card import write_stock_card
from hf_mlmt.settings.languages import language_code
from hf_mlmt.translation.ctranslate2_export import export_ctranslate2

FORMATS = ("ctranslate2", "transformers")


def export(
    name: str, to: str, out: Path | None, quantization: str | None, language: str | None, source: str | None = None
) -> dict[Path, list[str]]:
    """Export a model, and return the folder of each model in the export with the languages that it translates into."""
    if to not in FORMATS:
        raise unknown("format", to, FORMATS, "in --to")
    option_of_other_format = quantization if to == "transformers" else language or source
    if option_of_other_format is not None:
        raise UserError("--quantization is for --to ctranslate2, and --language and --from for --to transformers.")
    checkpoint = open_transformer(name)
    if out is None and not Path(name).is_dir():
        raise UserError("For a model on the Hub, name the folder to write with --out.")
    if to == "transformers":
        return _export_stock(checkpoint, name, out, language, source)
    return export_ctranslate2(checkpoint, out or Path(name, "ctranslate2"), quantization or "float32").directions()


def _export_stock(
    checkpoint: Checkpoint, name: str, out: Path | None, target_spelling: str | None, source_spelling: str | None
) -> dict[Path, list[str]]:
    language = _language_to_export(checkpoint.config, target_spelling)
    source = _source_to_export(checkpoint.config, source_spelling, language)
    if out is None:
        out = Path(name, "-".join(filter(None, ["transformers", source and f"from-{source}", language])))

    def write(folder: Path) -> None:
        write_stock(checkpoint, language, folder, source)
        write_stock_card(folder, checkpoint, language, Provenance.of(stored_recipe(name), name), source)

    save_once(checkpoint, out, write, form=f"stock {language} from {source}" if source else f"stock {language}")
    targets = [language] if language else checkpoint.config.offered_targets()
    return {out: [f"{source}:{target}" for target in targets] if source else targets}


def _source_to_export(config: MlmtConfig, spelling: str | None, target: str | None) -> str | None:
    """Return the source language whose encoder is exported, or None if all sources have the same encoder."""
    if not config.sharing_plan().routes_by_source:
        if spelling is not None:
            raise UserError("All source languages have the same weights in this model, so leave --from out.")
        return None
    code = spelling and (language_code(spelling) or spelling)
    return config.resolve_source(code, target or next(iter(config.offered_targets()), None))


def _language_to_export(config: MlmtConfig, spelling: str | None) -> str | None:
    """Return the target language whose weights are exported, or None if one export serves all targets."""
    if spelling is not None:
        return config.resolve_target(language_code(spelling) or spelling)
    targets = config.offered_targets()
    if len(targets) == 1:
        return config.resolve_target(None)
    if targets and config.sharing_plan().routes_by_target:
        raise UserError(
            f"This model's languages have weights of their own, so name one with --language: {', '.join(targets)}."
        )
    return None
