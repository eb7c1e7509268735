"""The commands that check a corpus and train on it."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_mlmt.cli import options, print_corpus, print_run, print_scores, printing
from hf_mlmt.cli.interruption import interruptible
from hf_mlmt.errors import UserError
from hf_mlmt.settings.loading import dump_recipe, find_recipe, load_recipe, recipe_name
from hf_mlmt.settings.pairs import parse_language
from hf_mlmt.settings.recipe import Recipe


def run(
    recipe: Annotated[
        str, Argument(metavar="RECIPE", help="A YAML file, or the name of a built-in recipe such as quickstart.")
    ],
    out: Annotated[Path | None, Option(help="The folder to write. The default is runs/NAME.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what would be run, and read no data.")] = False,
    settings: options.Settings = None,
) -> None:
    """Run a recipe. It trains, scores and analyzes one model, or all the models of a study."""
    file = find_recipe(recipe)
    loaded = load_recipe(file, settings or [])
    if out is None:
        out = Path("runs", recipe_name(file).replace("/", "-"))
    if loaded.study:
        _run_study(loaded, out, dry_run)
    else:
        _run_one_model(loaded, out, dry_run)


def _run_study(recipe: Recipe, out: Path, dry_run: bool) -> None:
    from hf_mlmt.studies.planning import plan_study
    from hf_mlmt.studies.running import run_study

    if dry_run:
        printing.table(["run", "pairs", "starts from", "settings"], plan_study(recipe).rows())
        return
    printing.say(interruptible(run_study, recipe, out))
    printing.say(f"The results are in {out}")


def _run_one_model(recipe: Recipe, out: Path, dry_run: bool) -> None:
    if dry_run:
        from hf_mlmt.training.recipes import check_recipe

        check_recipe(recipe)
        printing.say(f"# Would train into {out}, then score and analyze.")
        printing.say(dump_recipe(recipe).rstrip())
        return
    from hf_mlmt.commands.run import run

    outcome = interruptible(run, recipe, out)
    if outcome:
        print_run.outcome(outcome, out, is_demonstration=recipe.data.source == ["phrasebook"])
        print_run.encoder_advice(outcome.summary, recipe, out)


def train(
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    config: Annotated[str | None, Option(metavar="FILE", help="A YAML recipe to take the settings from.")] = None,
    settings: options.Settings = None,
) -> None:
    """Train or fine-tune a model. Repeat the command to resume."""
    recipe = options.recipe_from(data, pairs, settings, config)
    from hf_mlmt.commands.train import train

    summary = interruptible(train, recipe, out)
    print_run.training_summary(summary, out)
    print_run.encoder_advice(summary, recipe, out)


def data(
    data: options.Data = None,
    pairs: options.Pairs = None,
    split: Annotated[
        str | None, Option(help="train, dev or test. By default, all are checked, and --dump prints train.")
    ] = None,
    dump: Annotated[bool, Option("--dump", help="Print the cleaned text, as one JSON object per line.")] = False,
    dropped: Annotated[
        bool, Option("--dropped", help="Print the sentence pairs that training will drop as noise.")
    ] = False,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Check a corpus before training on it.

    The report shows how each file and column is read, what is dropped, duplicates, and overlap with train.
    """
    from hf_mlmt.commands.data import dropped_as_noise, examples, profile
    from hf_mlmt.data.corpus import Corpus

    if dropped and (dump or split):
        raise UserError("--dropped is about train alone, and cannot be combined with --dump or --split.")
    corpus = Corpus(options.data_settings(data, pairs, settings, config))
    if dump or dropped:
        records = dropped_as_noise(corpus) if dropped else examples(corpus, split)
        for record in records:
            print(json.dumps(record, ensure_ascii=False))
        return
    print_corpus.inventory(corpus.inventory)
    # The inventory lists what is unread already. The warning adds the proposals for reading it.
    if any(part.proposal for part in corpus.inventory.unread):
        corpus.inventory.report_unread()
    profiles, warnings = profile(corpus, split)
    print_corpus.profiles(profiles, warnings)


def add_language(
    model: options.Model,
    language: Annotated[str, Option(metavar="LANG", help="The new target language.")],
    like: Annotated[
        str, Option(metavar="LANG", help="A related target language of the model, whose weights are the start.")
    ],
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    train_all: Annotated[
        bool, Option("--train-all", help="Train every weight, which changes the other languages' translations.")
    ] = False,
    settings: options.Settings = None,
) -> None:
    """Teach a model a new target language. The other languages stay unchanged."""
    frozen = "none" if train_all else "old"
    all_settings = [f"training.init_from={model}", f"training.freeze={frozen}", *(settings or [])]
    recipe = options.recipe_from(data, pairs, all_settings)
    recipe = recipe.updated(model={"new_language": parse_language(language), "like": parse_language(like)})
    from hf_mlmt.commands.add_language import add_language

    summary, scores_of_other_pairs = interruptible(add_language, recipe, out)
    print_run.training_summary(summary, out)
    if scores_of_other_pairs:
        printing.say(f"The other pairs on dev, with their gain over {model}")
        print_scores.scores(scores_of_other_pairs)
