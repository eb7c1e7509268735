"""`mlmt helpers`: which other pairs to train one pair with."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from hf_mlmt.analysis import trials
from hf_mlmt.analysis.advice import HelperAdvice
from hf_mlmt.analysis.encoder_advice import encoder_advice, with_command
from hf_mlmt.analysis.encoder_distances import are_reliable, language_vectors
from hf_mlmt.analysis.helpers import Helper, Mix, mix_of, rank
from hf_mlmt.analysis.report.helpers import as_markdown, evidence, run_folder
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import fingerprint_of, open_parent
from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.pairs import ALL, Pair, parse_pair
from hf_mlmt.settings.recipe import RECIPE, Recipe, decisive
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import bytes_digest, digest
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.corpora.reading import read_like, trained_with
from hf_mlmt.training.recipes import check_recipe

log = logging.getLogger(__name__)

RESULT = "helpers.json"
REPORT = "report.md"


def helpers(request: Recipe, focus: Pair, minutes: float | None, out: Path | None) -> HelperAdvice:
    """Rank the candidates, by default all pairs with the same source or target, try the best, and write the results.

    `request` has the settings of the training that the advice is for.
    """
    if ALL in focus:
        raise UserError(f"--for takes one pair, such as gl:en, and not {focus}.")
    if request.training.focus not in (None, str(focus)):
        raise UserError(f"--for names {focus}, and training.focus names {request.training.focus}. Leave that out.")
    check_recipe(Mix(()).applied_to(request, focus))
    name = request.training.init_from
    parent = open_parent(name) if name else None  # A wrong name fails before any text is read.
    if name:
        request = request.model_copy(update={"data": read_like(request.data, trained_with(name))})
    candidates = request.data.pairs or f"{ALL}:{focus.tgt},{focus.src}:{ALL}"
    corpus = Corpus(request.updated(data={"pairs": f"{focus},{candidates}"}).data)
    corpus.inventory.report_unread()
    split = corpus.available(corpus.splits[0])
    if not len(split.of(focus)):
        raise UserError(f"The data has no {split.name} sentences of {focus}.")
    if len(split.of(focus)) == len(split):
        raise UserError(f"The data has {split.name} sentences of no other pair among {candidates}.")
    vectors = language_vectors(parent, split) if parent and are_reliable(parent, focus) else None
    ranking = rank(split, focus, vectors)
    sizes = {pair: sum(bitext.weight * len(bitext.rows) for bitext in split.of(pair).bitexts) for pair in split.pairs}
    with claim_for_all(out, RESULT) if out else nullcontext():
        _refuse_if_edited(out)
        tried = _trials(request, parent, focus, ranking, minutes) if minutes else []
        advice = HelperAdvice(focus, ranking, tried, sizes, request.data.temperature)
        advice = _with_advice_on_encoder(advice, request, split)
        if out and processes().is_main_process:
            _write(advice, request, out)
    return advice


def as_json(advice: HelperAdvice) -> dict[str, Any]:
    """Return the result as `--json` prints it."""
    entries = [
        {
            "pair": str(helper.pair),
            "score": round(advice.score(helper), 3),
            "sentences": helper.sentences,
            "source": helper.source._asdict(),
            "target": helper.target._asdict(),
            **({"distances": helper.distances} if helper.distances else {}),
            "evidence": evidence(helper, advice),
        }
        for helper in advice.helpers
    ]
    return {
        "for": str(advice.focus),
        "helpers": entries,
        "mix": list(map(str, advice.mix.helpers)),
        "shares": {str(pair): round(share, 3) for pair, share in advice.shares.items()},
        "trials": list(map(_stored, advice.trials)),
        **({"encoder_advice": advice.on_encoder} if advice.on_encoder else {}),
    }


def _with_advice_on_encoder(advice: HelperAdvice, request: Recipe, split: Split) -> HelperAdvice:
    recipe = advice.mix.applied_to(request, advice.focus)
    on_encoder = encoder_advice(recipe, {pair: len(split.of(pair)) for pair in (advice.focus, *advice.mix.helpers)})
    return replace(advice, on_encoder=with_command(on_encoder, recipe, run_folder(advice))) if on_encoder else advice


def _trials(
    request: Recipe, parent: Checkpoint | None, focus: Pair, ranking: list[Helper], minutes: float
) -> list[trials.Trial]:
    """Run the trials. Each is kept in the cache as it ends, so that the same request goes on with the next."""
    candidates = tuple(helper.pair for helper in ranking[: trials.CANDIDATES])
    request = Mix(candidates).applied_to(request, focus)
    with processes().main_process_first():
        corpus = Corpus(request.data)
        sentences = corpus.fingerprint()
    miniature = trials.Miniature(request, corpus, focus, cache_path("trials").parent, parent)
    parent_weights = fingerprint_of(str(request.training.init_from), parent.model).current if parent else None
    # The key has the defaults too, because trials under other defaults say nothing about this run.
    settings = decisive(miniature.real.flat())
    file = cache_path(f"trials-{digest(settings, sentences, parent_weights, minutes)}.json")
    cached = read_json(file) if file.exists() else {}
    processes().wait_for_everyone()
    if cached:
        log.info(f"{len(cached['trials'])} trials are done already.")
    else:
        cached = {"steps": miniature.steps_within(minutes / trials.length_in_all(len(candidates))), "trials": {}}

    def run(round_: int, mix: Mix) -> trials.Trial:
        key = digest(round_, mix)
        if key not in cached["trials"]:
            steps = cached["steps"] * (trials.LATER_LENGTH if round_ > 1 else 1)
            log.info(f"Trial {len(cached['trials']) + 1}: {', '.join(map(str, (focus, *mix.helpers)))}")
            cached["trials"][key] = _stored(miniature.run(round_, mix, steps))
            if processes().is_main_process:
                write_json(file, cached)
        stored = cached["trials"][key]
        tried = Mix(tuple(map(parse_pair, stored["helpers"])), stored["focus_share"])
        return trials.Trial(round_, tried, stored["dev_loss"], stored["seconds"])

    return trials.choose(candidates, mix_of(ranking), run)


def _stored(trial: trials.Trial) -> dict[str, Any]:
    mix = {"helpers": list(map(str, trial.mix.helpers)), "focus_share": trial.mix.focus_share}
    return {"round": trial.round, **mix, "dev_loss": trial.loss, "seconds": round(trial.seconds, 1)}


def _refuse_if_edited(out: Path | None) -> None:
    if out is None or not (out / RECIPE).exists():
        return
    if bytes_digest((out / RECIPE).read_bytes()) not in read_json(out / RESULT)["recipes"]:
        raise UserError(f"{out / RECIPE} was edited, and would be overwritten. Use a new folder.")


def _write(advice: HelperAdvice, request: Recipe, out: Path) -> None:
    recipe = dump_recipe(advice.mix.applied_to(request, advice.focus), only_chosen=True).encode()
    digests = {bytes_digest(recipe)}
    if (out / RECIPE).exists():
        # The old recipe's hash stays too, in case the command is killed before the new recipe is written.
        digests.add(bytes_digest((out / RECIPE).read_bytes()))
    write_json(out / RESULT, as_json(advice) | {"recipes": sorted(digests)})
    write_text(out / REPORT, as_markdown(advice))
    write_text(out / RECIPE, recipe)
