"""`mlmt export`: a model for CTranslate2, or one language of it as a stock checkpoint."""

from pathlib import Path

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.checkpoints.saving import save_once
from hf_mlmt.checkpoints.stock.export import write_stock
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.stock_card import write_stock_card
from hf_mlmt.settings.languages import language_code
from hf_mlmt.translation.ctranslate2_export import export_ctranslate2

FORMATS = ("ctranslate2", "transformers")


def export(
    name: str, to: str, out: Path | None, quantization: str | None, language: str | None
) -> dict[Path, list[str]]:
    """Write the export, and return the folder of each model in it with the languages that it translates into."""
    if to not in FORMATS:
        raise unknown("format", to, FORMATS, "in --to")
    if (quantization if to == "transformers" else language) is not None:
        raise UserError("--quantization is for --to ctranslate2, and --language for --to transformers.")
    checkpoint = open_transformer(name)
    if out is None and not Path(name).is_dir():
        raise UserError("For a model on the Hub, name the folder to write with --out.")
    if to == "transformers":
        return _export_stock(checkpoint, name, out, language)
    exported, offered = (
        export_ctranslate2(checkpoint, out or Path(name, to), quantization or "float32"),
        checkpoint.config.offered_targets(),
    )
    models = {exported.folder / group: languages for group, languages in exported.facts["models"].items()}
    return {
        folder: own
        for folder, names in models.items()
        if (own := [one for one in names if one in offered]) or not names
    }


def _export_stock(checkpoint: Checkpoint, name: str, out: Path | None, spelling: str | None) -> dict[Path, list[str]]:
    config, offered = checkpoint.config, checkpoint.config.offered_targets()
    if spelling is None and config.sharing_plan().routes and len(offered) > 1:
        raise UserError(
            f"This model's languages have weights of their own, so name one with --language: {', '.join(offered)}."
        )
    is_for_all = spelling is None and len(offered) != 1
    language = None if is_for_all else config.resolve_target(spelling and (language_code(spelling) or spelling))
    out = out or Path(name, "-".join(filter(None, ["transformers", language])))

    def write(folder: Path) -> None:
        write_stock(checkpoint, language, folder)
        write_stock_card(folder, checkpoint, language, Provenance.of(stored_recipe(name), name))

    save_once(checkpoint, out, write, form=f"stock {language}")
    return {out: [language] if language else offered}
