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
    name: str, to: str, out: Path | None, quantization: str | None, language: str | None
) -> dict[Path, list[str]]:
    """Export a model, and return the folder of each model in the export with the languages that it translates into."""
    if to not in FORMATS:
        raise unknown("format", to, FORMATS, "in --to")
    option_of_other_format = quantization if to == "transformers" else language
    if option_of_other_format is not None:
        raise UserError("--quantization is for --to ctranslate2, and --language for --to transformers.")
    checkpoint = open_transformer(name)
    if out is None and not Path(name).is_dir():
        raise UserError("For a model on the Hub, name the folder to write with --out.")
    if to == "transformers":
        return _export_stock(checkpoint, name, out, language)
    return _export_ctranslate2(checkpoint, out or Path(name, "ctranslate2"), quantization or "float32")


def _export_ctranslate2(checkpoint: Checkpoint, out: Path, quantization: str) -> dict[Path, list[str]]:
    exported = export_ctranslate2(checkpoint, out, quantization)
    targets = checkpoint.config.offered_targets()
    folders = {}
    for group, languages in exported.facts["models"].items():
        offered = [language for language in languages if language in targets]
        # A model that names no language is listed, but not one whose languages are all unused.
        if offered or not languages:
            folders[exported.folder / group] = offered
    return folders


def _export_stock(checkpoint: Checkpoint, name: str, out: Path | None, spelling: str | None) -> dict[Path, list[str]]:
    language = _language_to_export(checkpoint.config, spelling)
    if out is None:
        out = Path(name, f"transformers-{language}" if language else "transformers")

    def write(folder: Path) -> None:
        write_stock(checkpoint, language, folder)
        write_stock_card(folder, checkpoint, language, Provenance.of(stored_recipe(name), name))

    save_once(checkpoint, out, write, form=f"stock {language}")
    return {out: [language] if language else checkpoint.config.offered_targets()}


def _language_to_export(config: MlmtConfig, spelling: str | None) -> str | None:
    """Return the target language whose weights are exported, or None if one export serves all targets."""
    if spelling is not None:
        return config.resolve_target(language_code(spelling) or spelling)
    targets = config.offered_targets()
    if len(targets) == 1:
        return config.resolve_target(None)
    if targets and config.sharing_plan().routes:
        raise UserError(
            f"This model's languages have weights of their own, so name one with --language: {', '.join(targets)}."
        )
    return None
