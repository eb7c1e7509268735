"""The commands that bring a model in from another format, and send it out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_mlmt.cli import options, printing
from hf_mlmt.settings.pairs import parse_language

MOST_LANGUAGES_NAMED = 20


def export(
    model: options.Model,
    to: Annotated[str, Option(metavar="FORMAT", help="The format: ctranslate2 or transformers.")] = "ctranslate2",
    out: Annotated[Path | None, Option(help="The folder to write. The default is a folder inside MODEL.")] = None,
    language: Annotated[
        str | None, Option(metavar="LANG", help="The target language whose weights --to transformers exports.")
    ] = None,
    quantization: Annotated[
        str | None, Option(help="The type of the weights for --to ctranslate2: float32 (the default) or int8.")
    ] = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="LANG", help="The source language whose encoder --to transformers exports."),
    ] = None,
) -> None:
    """Export a model for CTranslate2 or for stock Transformers."""
    from hf_mlmt.commands.export import export

    for folder, languages in export(model, to, out, quantization, language, source).items():
        printing.say(f"{folder}: {', '.join(languages) or 'the whole model'}")


def import_(
    model: options.Model,
    out: options.Out,
    languages: Annotated[
        str | None, Option(help="Keep only these languages, as in en,de,fr. Any that the model lacks are added.")
    ] = None,
    data: options.Data = None,
    pairs: options.Pairs = None,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Convert a pretrained model. With --data, trim and grow its vocabulary to fit that text."""
    data_settings = options.data_settings(data, pairs, settings, config)
    codes = [parse_language(name) for name in languages.split(",")] if languages else []
    from hf_mlmt.commands.importing import import_model

    imported = import_model(model, out, list(dict.fromkeys(codes)), data_settings)
    if imported.lacks_decoder:
        printing.say(f"The text encoder is in {out}. Train on it with training.init_from={out}.")
        return
    targets = imported.offered_targets()
    if len(targets) > MOST_LANGUAGES_NAMED:
        described = f"{len(targets)} languages"
    else:
        described = ", ".join(targets) or "one language"
    printing.say(f"The model is in {out}. It translates into {described}.")


def push(
    model: options.Model,
    repo_id: Annotated[str, Argument(metavar="ID", help="The repository on the Hub, as NAME or OWNER/NAME.")],
    public: Annotated[
        bool, Option("--public", help="Make a new repository public, or upload to one that is public already.")
    ] = False,
    private: Annotated[
        bool, Option("--private", help="Make a new repository private, and refuse a public one. This is the default.")
    ] = False,
) -> None:
    """Upload a model to the Hub. Its tokenizer, its code and its card go with it."""
    from hf_mlmt.commands.push import push

    printing.say(push(model, repo_id, public, private))
