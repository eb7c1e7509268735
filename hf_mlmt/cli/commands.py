"""The commands. Each imports its code when it runs, so that `--help` is quick."""

import json
import sys
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

import typer
from typer import Argument, Option

from hf_mlmt import __version__
from hf_mlmt.cli import advice, options, printing
from hf_mlmt.cli.interruption import interruptible
from hf_mlmt.cli.repeated_options import StrictCommand
from hf_mlmt.errors import UserError
from hf_mlmt.settings.loading import dump_recipe, find_recipe, load_recipe, recipe_name
from hf_mlmt.settings.pairs import parse_language

app = typer.Typer(
    help="Which languages should share which parameters? Train a translation model, measure it, and act on it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
command = partial(app.command, cls=StrictCommand)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    pass


@command()
def run(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A YAML file, or a name such as quickstart.")],
    out: Annotated[Path | None, Option(help="The folder to write; by default runs/NAME.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what would be run, and read no data.")] = False,
    settings: options.Settings = None,
) -> None:
    """Run a study; or train by a recipe, then score and analyze the model."""
    file = find_recipe(recipe)
    loaded, out = load_recipe(file, settings or []), out or Path("runs", recipe_name(file).replace("/", "-"))
    if loaded.study:
        from hf_mlmt.studies.planning import plan_study
        from hf_mlmt.studies.running import run_study

        if dry_run:
            printing.table(["run", "pairs", "starts from", "settings"], plan_study(loaded).rows())
        else:
            printing.say(f"{interruptible(run_study, loaded, out)}\nThe results are in {out}")
        return
    if dry_run:
        from hf_mlmt.training.recipes import check_recipe

        check_recipe(loaded)
        printing.say(f"# Would train into {out}, then score and analyze.\n{dump_recipe(loaded).rstrip()}")
        return
    from hf_mlmt.commands.run import run

    if outcome := interruptible(run, loaded, out):
        printing.outcome(outcome, out, demonstration=loaded.data.source == ["phrasebook"])


@command()
def train(
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    config: Annotated[str | None, Option(metavar="FILE", help="A YAML recipe to start from.")] = None,
    settings: options.Settings = None,
) -> None:
    """Train a model. The same command again resumes."""
    recipe = load_recipe(find_recipe(config) if config else None, settings or [], source=data, pairs=pairs)
    from hf_mlmt.commands.train import train

    printing.training_summary(interruptible(train, recipe, out), out)


@command()
def data(
    data: options.Data = None,
    pairs: options.Pairs = None,
    split: Annotated[str | None, Option(help="train, dev or test. By default all; with --dump, train.")] = None,
    dump: Annotated[bool, Option("--dump", help="Print the cleaned text, one JSON object a line.")] = False,
    dropped: Annotated[bool, Option("--dropped", help="Print the pairs that training will drop as noise.")] = False,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Check a corpus: what each file and column is taken for, what is dropped, duplicates and overlap with train."""
    from hf_mlmt.commands.data import dropped_as_noise, examples, profile
    from hf_mlmt.data.corpus import Corpus

    if dropped and (dump or split):
        raise UserError("--dropped is about train alone, and cannot be combined with --dump or --split.")
    corpus = Corpus(options.data_settings(data, pairs, settings, config))
    if dump or dropped:
        for example in dropped_as_noise(corpus) if dropped else examples(corpus, split):
            print(json.dumps(example, ensure_ascii=False))
    else:
        printing.inventory(corpus.inventory)
        if any(part.proposal for part in corpus.inventory.unread):
            corpus.inventory.report_unread()
        printing.profiles(*profile(corpus, split))


@command()
def translate(
    model: options.Model,
    to: Annotated[str | None, Option(metavar="LANG", help="The target language, if the model has several.")] = None,
    source: Annotated[
        str | None, Option("--from", metavar="LANG", help="The source language, if the model needs it.")
    ] = None,
    file: Annotated[
        Path | None,
        Option("--input", metavar="FILE", help="Text, or subtitles (.srt, .vtt). By default standard input."),
    ] = None,
    out: Annotated[Path | None, Option("--output", metavar="FILE", help="By default standard output.")] = None,
    beams: options.Beams = 5,
    nbest: Annotated[
        int | None, Option(metavar="N", callback=options.in_range, help="Give N alternatives with scores, as JSON.")
    ] = None,
    split_sentences: Annotated[bool, Option(help="Translate a line sentence by sentence.")] = True,
    protect: Annotated[bool, Option(help="Keep placeholders, tags, addresses, long numbers and capitals.")] = True,
    encoding: Annotated[str | None, Option(help="Of the input, if it is not UTF-8 and has no byte-order mark.")] = None,
    engine: Annotated[str | None, Option(help="torch (the default for a checkpoint) or ctranslate2.")] = None,
    quantization: Annotated[str | None, Option(help="For ctranslate2: float32 or int8.")] = None,
) -> None:
    """Translate text line for line, or subtitles cue for cue."""
    from hf_mlmt.commands.translate import Translating, check_output, translate, translate_file
    from hf_mlmt.translation.output_file import write_lines

    check_output(file, out)
    how = Translating(to, source, beams, split_sentences, engine, quantization, nbest, protect, encoding)
    lines = translate_file(model, file, how) if file else translate(model, cast(BufferedIOBase, sys.stdin.buffer), how)
    if out:
        write_lines(lines, out)
    else:
        for line in lines:
            print(line, flush=True)


@command()
def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help="A folder or a Hub id, or a file of translations.")],
    data: options.Data = None,
    pairs: options.Pairs = None,
    split: options.Split = "test",
    beams: options.Beams = 5,
    sentences: Annotated[int | None, Option(callback=options.in_range, help="Score only so many of each pair.")] = None,
    tokenize: Annotated[str | None, Option(help="sacrebleu's tokenizer; by default it suits the text.")] = None,
    prefix: options.Prefix = None,
    include_trained: Annotated[
        bool, Option("--include-trained", help="Also score the lines that the model was trained on.")
    ] = False,
    against: Annotated[str | None, Option(metavar="MODEL", help="Test the difference from this model or file.")] = None,
    analysis: Annotated[Path | None, Option(metavar="DIR", help="This model's analysis, for masking.")] = None,
    mask_heads: Annotated[
        float | None, Option(callback=options.in_range, metavar="FRACTION", help="Mask these heads.")
    ] = None,
    mask_order: Annotated[str, Option(help="Which go first: least, most (important) or random.")] = "least",
    mask_curve: Annotated[bool, Option("--mask-curve", help="Add a curve of all orders to the analysis.")] = False,
    output: Annotated[Path | None, Option(metavar="DIR", help="Save sources, translations and references.")] = None,
    card: Annotated[bool, Option("--card", help="Put these scores in the model's card.")] = False,
    as_json: options.Json = False,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Score a model, or its translations, with BLEU and chrF, and look for faults."""
    if (analysis is None) == (mask_curve or mask_heads is not None):
        raise UserError("--mask-heads and --mask-curve need --analysis DIR, and --analysis needs one of them.")
    if mask_curve and (against or output or mask_heads is not None):
        raise UserError("--mask-curve cannot be combined with --mask-heads, --against or --output.")
    if card and (analysis or not Path(model, "config.json").exists()):
        raise UserError("--card needs a model in a folder, with no heads masked.")
    reading = options.data_settings(data, pairs, settings, config)
    from hf_mlmt.commands.evaluate import Masking, add_to_card, evaluate, masking_curve
    from hf_mlmt.evaluation.scored_set import Scoring

    scoring = Scoring(split, beams, sentences, tokenize, prefix, includes_trained=include_trained)
    if analysis and mask_curve:
        result = masking_curve(model, reading, scoring, analysis)
    else:
        masking = None if analysis is None or mask_heads is None else Masking(analysis, mask_heads, mask_order)
        result = {"pairs": evaluate(model, reading, scoring, against, masking, output)}
    if as_json:
        printing.say(json.dumps(result, indent=1))
    elif analysis and mask_curve:
        printing.curve(result["rows"], analysis)
    else:
        printing.scores(result["pairs"])
        printing.faults(result["pairs"])
    if card:
        add_to_card(model, reading, split, result["pairs"])


for function in (advice.helpers, advice.analyze, advice.specialize):
    command()(function)


@command()
def export(
    model: options.Model,
    to: Annotated[str, Option(metavar="FORMAT", help="ctranslate2 or transformers.")] = "ctranslate2",
    out: Annotated[Path | None, Option(help="The folder to write; by default one inside MODEL.")] = None,
    language: Annotated[str | None, Option(metavar="LANG", help="For transformers: whose weights.")] = None,
    quantization: Annotated[str | None, Option(help="For ctranslate2: float32 (the default) or int8.")] = None,
) -> None:
    """Convert a model for CTranslate2, or back into a stock Transformers checkpoint."""
    from hf_mlmt.commands.export import export

    for folder, languages in export(model, to, out, quantization, language).items():
        printing.say(f"{folder}: {', '.join(languages) or 'the whole model'}")


@command("add-language")
def add_language(
    model: options.Model,
    language: Annotated[str, Option(metavar="LANG", help="The new target language.")],
    like: Annotated[str, Option(metavar="LANG", help="A related target language, whose modules are copied.")],
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    train_all: Annotated[bool, Option("--train-all", help="Train every weight, which changes the others.")] = False,
    settings: options.Settings = None,
) -> None:
    """Teach a model a new target language, leaving the others as they are."""
    given = [f"training.init_from={model}", f"training.freeze={'none' if train_all else 'old'}", *(settings or [])]
    recipe = load_recipe(None, given, source=data, pairs=pairs)
    recipe = recipe.updated(model={"new_language": parse_language(language), "like": parse_language(like)})
    from hf_mlmt.commands.add_language import add_language

    summary, others = interruptible(add_language, recipe, out)
    printing.training_summary(summary, out)
    if others:
        printing.say(f"The other pairs on dev, with their gain over {model}")
        printing.scores(others)


@command("import")
def import_(
    model: options.Model,
    out: options.Out,
    languages: Annotated[str | None, Option(help="Keep only these, as in en,de,fr, and add any that are new.")] = None,
    data: options.Data = None,
    pairs: options.Pairs = None,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Convert a pretrained model. With --data, trim and grow its vocabulary to fit that text."""
    reading = options.data_settings(data, pairs, settings, config)
    kept = list(dict.fromkeys(map(parse_language, languages.split(",")))) if languages else []
    from hf_mlmt.commands.importing import import_model

    targets = import_model(model, out, kept, reading).offered_targets()
    named = ", ".join(targets) if len(targets) <= 20 else f"{len(targets)} languages"
    printing.say(f"The model is in {out}. It translates into {named or 'one language'}.")


@command()
def push(
    model: options.Model,
    repo_id: Annotated[str, Argument(metavar="ID", help="NAME or OWNER/NAME on the Hub.")],
    public: Annotated[bool, Option("--public", help="Make a new repository public, or upload to one that is.")] = False,
    private: Annotated[bool, Option("--private", help="The default: stop if the repository is public.")] = False,
) -> None:
    """Upload a model to the Hub, with its tokenizer, its code and its card."""
    from hf_mlmt.commands.push import push

    printing.say(push(model, repo_id, public, private))
