import json
import random
import re
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import yaml
from sacrebleu import BLEU
from sacrebleu.significance import PairedTest
from scipy.stats import spearmanr

from hf_mlmt.evaluation.significance import correct_for_pairs, p_against_all
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.studies import published, store, tables
from tests import toy

NAMES = ["transfer", "agreement", "related", "clusters", "sharing", "specialize"]
RECIPES = Path(__file__).parents[2] / "recipes"
SMALL = [*toy.SETTINGS, "training.max_steps=60", "study.tuning.max_steps=4", "study.tuning.batch_tokens=192"]
SMALL += ["study.sentences=10", "study.languages=de", "training.learning_rate=0.03"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The studies of this module share their runs, as a user's would."""
    return tmp_path_factory.mktemp("studies")


@pytest.fixture
def study(mlmt, corpus, home):
    def run(name, *settings, out=None, code=0):
        out = home / (out or name)
        done = mlmt("run", f"sample/{name}", "--out", out, f"data.source={corpus}", *SMALL, *settings, code=code)
        done.out_folder, done.results = out, code or json.loads((out / "results.json").read_text())
        return done

    return run


def conditions(done):
    return list(dict.fromkeys(row["condition"] for row in done.results["rows"]))


def trained_pairs(done, condition):
    """For each pair that was scored, those that its run has trained on."""
    runs = {row["pair"]: row["run"] for row in done.results["rows"] if row["condition"] == condition}
    summaries = {pair: done.out_folder.with_name("study-runs") / run / "summary.json" for pair, run in runs.items()}
    return {pair: list(json.loads(file.read_text())["dev"]) for pair, file in summaries.items()}


@pytest.mark.parametrize("recipe", sorted([*RECIPES.glob("ted59/*"), *RECIPES.glob("sample/*")]), ids=lambda p: p.name)
def test_a_dry_run_lists_the_runs_and_reads_nothing(mlmt, recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = mlmt("run", f"{recipe.parent.name}/{recipe.stem}", "--dry-run", "data.source=nowhere").out.splitlines()
    runs = sum("seed=" in line for line in lines)
    expected = {"transfer": 3 + 4 * 8 * 7, "agreement": 3, "related": 3, "sharing": 4 * 11, "specialize": 1 + 4 + 5}
    fewest = 1 if recipe.stem == "agreement_encoder" else 3
    assert runs == expected.get(recipe.stem, runs) if recipe.parent.name == "ted59" else runs >= fewest
    assert not list(tmp_path.iterdir())


def test_transfer_writes_its_tables_and_tests_as_sacrebleu_does(study, home):
    done = study(
        "transfer", "study.directions=into", "study.seeds=1,2", "study.conditions=scratch,freeze_encoder,load_both"
    )
    assert conditions(done) == [f"two-way: {name}" for name in ("parent", "scratch", "freeze_encoder", "load_both")]
    rows = {(row["condition"].split()[1], row["seed"]): row for row in done.results["rows"]}
    assert {row["steps"] for key, row in rows.items() if key[0] != "parent"} == {4}

    def lines(key, name):
        return next((home / "study-runs" / rows[key]["run"]).glob(f"test-*/de_en.{name}.txt")).read_text().splitlines()

    systems = [(name, lines((name, 2), "translation")) for name in ("scratch", "load_both")]
    expected = PairedTest(systems, {"BLEU": BLEU(tokenize="none")}, [lines(("scratch", 2), "reference")], "bs", 1000)()
    row, tested = rows["load_both", 2], expected[1]["BLEU"][1]
    assert (row["bleu"], row["bleu_p"], row["published"]) == (pytest.approx(tested.score), tested.p_value, 36.0)
    [parent] = [key for key in rows if key[0] == "parent"]
    mean = (rows["scratch", 1]["bleu"] + rows["scratch", 2]["bleu"]) / 2
    assert rows["scratch", 1]["bleu"] != mean and rows[parent]["gain"] == pytest.approx(rows[parent]["bleu"] - mean)
    assert "[36.0]" in done.out and "not comparable" in done.out
    assert r"two-way: load\_both" in (done.out_folder / "results.tex").read_text()
    assert "load_both" in (done.out_folder / "results.svg").read_text()
    assert str(home.parent) not in json.dumps(done.results)


@pytest.mark.slow
def test_agreement_and_related_share_a_parent(study):
    done = study("agreement")
    scopes = {(row["condition"], row["scope"]) for row in done.results["agreement"]}
    assert scopes == {("into", "xx:en"), ("out_of", "en:xx"), *(("two_way", s) for s in ("xx:en", "en:xx", "across"))}
    maps = {file.stem: file.read_text() for file in done.out_folder.glob("agreement/*.svg")}
    assert len(maps) == 3 and all(f">{name}</text>" in text for name, text in maps.items())
    assert len({re.search(r"Gradient legend[^\"]*", text)[0] for text in maps.values()}) == 1
    [run] = {row["run"] for row in done.results["rows"] if row["condition"] == "out_of"}
    [file] = (done.out_folder.with_name("study-runs") / run).glob("analysis-*/importance.json")
    scores = [np.ravel(pair["encoder"]) for pair in json.loads(file.read_text())["pairs"].values()]
    [found] = (
        row for row in done.results["agreement"] if (row["condition"], row["component"]) == ("out_of", "encoder")
    )
    assert found["spearman"] == pytest.approx(np.mean([spearmanr(*two).statistic for two in combinations(scores, 2)]))
    done = study("related")
    assert "Run 1: two-way\nDone already" in done.err
    assert conditions(done) == ["parent", "without_related", "with_related"]
    related = re.search(r"related languages are (.*?)\.", done.results["notes"][0])[1].split(", ")
    into = ["de:en", "nl:en", "ru:en"]
    assert trained_pairs(done, "without_related") == {"de:en": into}
    assert trained_pairs(done, "with_related") == {"de:en": [*into, *(f"en:{name}" for name in related)]}


def test_clusters(study):
    done = study("clusters", "study.languages=de,ru", "study.conditions=clusters,closest", "study.k=2")
    assert conditions(done) == ["one-way: parent", "one-way: clusters", "one-way: closest"]
    assert len(done.results["rows"]) == 6
    named = re.match(r"The clusters of the out of en model are (.*?)\.", done.results["notes"][0])[1]
    groups = [[f"en:{name}" for name in sorted(group.split("+"))] for group in named.split(",")]
    assert (len(groups), sorted(pair for group in groups for pair in group)) == (2, ["en:de", "en:nl", "en:ru"])
    expected = {pair: group for group in groups for pair in group if pair != "en:nl"}
    assert trained_pairs(done, "one-way: clusters") == expected


def test_specialize_counts_weights_and_steps(study):
    rows = study("specialize", "study.languages=de,nl,ru", "study.tuning.max_steps=6").results["rows"]
    weights = {row["condition"]: row["parameters"] for row in rows}
    assert weights["parent"] == weights["shared"] == weights["separate_models"] / 2
    assert weights["clusters"] == weights["random"] == (weights["shared"] + weights["languages"]) / 2
    assert sum({row["run"]: row["steps"] for row in rows if row["condition"] == "separate_models"}.values()) == 6


@pytest.mark.slow
def test_plans_and_the_wider_model_have_as_many_weights_and_steps(study):
    done = study(
        "plans_multi30k",
        "study.conditions=shared,plan,uniform_plan,random_plan,wider",
        "study.languages=de,nl,ru",
        "study.engine=torch",
    )
    rows = {row["condition"]: row for row in done.results["rows"]}
    for name in ("plan", "uniform_plan", "random_plan", "wider"):
        assert 1.15 < rows[name]["parameters"] / rows["shared"]["parameters"] <= 1.25 and rows[name]["steps"] == 4
    assert len({row["run"] for row in rows.values()}) == 6


def test_helpers_compares_the_advice_with_a_random_choice_of_its_size(study, home):
    done = study("helpers_ted", "study.trials=null", "training.max_steps=3", "study.engine=torch")
    recipes = {
        row["condition"]: yaml.safe_load((home / "study-runs" / row["run"] / "recipe.yaml").read_text())
        for row in done.results["rows"]
    }
    pairs = {name: recipe["data"]["pairs"].split(",") for name, recipe in recipes.items()}
    assert (pairs["alone"], pairs["all"]) == (["de:en"], ["all:en"])
    assert pairs["recommended"][:2] == ["de:en", "nl:en"] and len(pairs["random"]) == len(pairs["recommended"])
    assert recipes["recommended"]["training"]["focus"] == "de:en" and "focus" not in recipes["all"]["training"]


def test_the_controls_have_the_weights_and_the_steps_that_they_control_for(study):
    rows = study("transfer", "study.directions=into", "study.conditions=untied_scratch,load_encoder").results["rows"]
    parent, untied, loaded = (row["parameters"] for row in rows)
    assert untied == pytest.approx(loaded, rel=0.001) and untied > 1.2 * parent
    done = study("clusters", "study.conditions=trained_on", "study.k=2")
    assert trained_pairs(done, "one-way: trained_on") == {"en:de": ["en:de", "en:nl", "en:ru"]}


def test_p_values_are_corrected_for_the_number_of_pairs():
    tests = [{"bleu_p": p, "chrf_p": 1.0} for p in (0.04, 0.001, 0.5, 0.03)]
    correct_for_pairs(tests)
    assert [test["bleu_p"] for test in tests] == pytest.approx([0.04 * 4 / 3, 0.004, 0.5, 0.04 * 4 / 3])


def test_a_study_scores_what_its_engine_translates(study, mlmt, corpus, home):
    settings = ["study.sets=de+ru", "study.conditions=key_query", "training.max_steps=19"]
    study("sharing", *settings, "study.engine=torch")
    done = study("sharing", *settings, "study.engine=ctranslate2")
    assert "Done already" in done.err and "Converting" in done.err
    run = home / "study-runs" / done.results["rows"][0]["run"]
    [folder] = run.glob("test-*-ctranslate2")
    source = (folder / "en_ru.source.txt").read_text()
    expected = mlmt("translate", run, "--to", "ru", "--engine", "ctranslate2", stdin=source).out
    assert (folder / "en_ru.translation.txt").read_text() == expected
    err = study("sharing", "study.engine=ctranslate2", code=2).err
    assert "GNMT cannot" in err and "Run 1" not in err


def test_an_interrupted_study_goes_on_and_a_changed_corpus_is_not_reused(study, corpus, tmp_path, monkeypatch):
    settings = ["study.sets=de+ru", "study.conditions=gnmt_none,key_query,full", "training.max_steps=20"]
    with monkeypatch.context() as patch:
        patch.setattr(store, "evaluate", lambda *_, **__: open(tmp_path))  # noqa: PTH123, SIM115
        study("sharing", *settings, code=1)
    moved = shutil.copytree(corpus, tmp_path / "moved")
    done = study("sharing", *settings, f"data.source={moved}")
    assert (done.err.count("Done already"), done.err.count("Training ")) == (1, 2)
    assert conditions(done) == ["de+ru: gnmt_none", "de+ru: key_query", "de+ru: full"]
    (moved / "train.de").write_text((moved / "train.de").read_text().replace("eins", "ein"))
    assert "Done already" not in study("sharing", *settings, "study.conditions=full", f"data.source={moved}").err
    assert "holds the study 'sharing'" in study("related", out="sharing", code=2).err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("study.conditions=load", "load_both"),
        ("study.languages=fr", "de, nl, ru"),
        ("study.tuning.max_step=3", "training.max_steps"),
        ("study.tuning.max_steps=-1", "study.tuning"),
        ("study.sedes=1", "study.seeds"),
        ("data.pairs=de:en,nl:ru", "in common"),
    ],
)
def test_a_mistake_is_found_before_the_first_run(study, setting, message):
    err = study("transfer", setting, out="mistake", code=2).err
    assert message in err and "Run 1" not in err


def test_a_cell_has_the_mean_the_spread_and_only_an_undisputed_arrow():
    def row(condition, seed, bleu, p):
        scores = {"bleu": bleu, "gain": bleu - 5, "bleu_p": p, "chrf": 50 - bleu, "chrf_p": p / 10}
        facts = {"published": None, "parameters": 2e6, "baseline": "b"}
        return {"table": "t", "condition": condition, "pair": "en:de", "seed": seed, **scores, **facts}

    rows = [row("up", 1, 7, 0.01), row("up", 2, 9, 0.01), row("unsure", 1, 3, 0.01), row("unsure", 2, 3, 0.2)]
    rows += [row("b", 1, 5, 1), row("b", 2, 5, 1)]
    bleu, chrf = tables.all_tables({"rows": rows, "comparable": False, "agreement": []})
    assert bleu.cells[1:3] == [["up", "8.0 ± 1.4 ↑", "2.00M"], ["unsure", "3.0 ± 0.0", "2.00M"]]
    assert chrf.cells[1:3] == [["up", "42.0 ± 1.4 ↓", "2.00M"], ["unsure", "47.0 ± 0.0 ↑", "2.00M"]]


@pytest.mark.parametrize(("bleu", "expected"), [(9, 0.04), (1, 0.04), (5, 1)])
def test_a_parent_differs_only_if_it_is_above_or_below_every_seed(bleu, expected):
    assert p_against_all(bleu, [{"bleu": 3, "bleu_p": 0.01}, {"bleu": 7, "bleu_p": 0.04}], "bleu") == expected


def test_the_papers_groups_each_cover_its_58_languages_once():
    covers = [sorted(sum(groups, [])) for groups in (*published.CLUSTERS.values(), published.RANDOM)]  # noqa: RUF017
    assert covers[0] == covers[1] == covers[2] == sorted(set(covers[0]))
    assert len(covers[0]) == 58
    assert published.bleu("sharing", "de+ja: key_query", Pair("en", "ja")) == 19.0
    assert published.bleu("clusters", "two-way: random", Pair("en", "de")) is None


@pytest.mark.slow
def test_a_study_runs_on_two_processes(two_processes, corpus, tmp_path):
    settings = [f"data.source={corpus}", *SMALL, "study.conditions=shared,clusters"]
    done = two_processes("run", "sample/specialize", "--out", tmp_path / "out", *settings)
    assert done.stdout.count("| clusters |") == 2  # BLEU and chrF


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_full_recipes_run_on_a_corpus_in_teds_format(name, home):
    languages, rng = ["en", *sorted(sum(published.RANDOM, []))], random.Random(0)  # noqa: RUF017
    (corpus := home / "ted").mkdir(exist_ok=True)
    for split, size in {"train": 12, "dev": 2, "test": 2}.items():
        rows = [
            ["talk", *(" ".join(rng.choices(toy.WORDS["en"], k=2)) + " ." for _ in languages), ""] for _ in range(size)
        ]
        rows[0][5] = "__NULL__"
        text = "".join("\t".join(row) + "\n" for row in [["talk_name", *languages, "calv"], *rows])
        (corpus / f"all_talks_{split}.tsv").write_text(text)
    settings = [*toy.SETTINGS, "training.max_steps=2", "study.sentences=4", "study.languages=gl", "study.groups=paper"]
    command = ["run", f"ted59/{name}", "--out", home / f"ted59-{name}", f"data.source={corpus}", *settings]
    done = subprocess.run([sys.executable, "-m", "hf_mlmt", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert any(row["published"] for row in json.loads((home / f"ted59-{name}/results.json").read_text())["rows"])
