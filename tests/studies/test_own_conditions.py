"""Studies with a user's own conditions and parents."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from sacrebleu import CHRF

from hf_mlmt import load_model
from tests import families, toy

QUICK = ["training.max_steps=3", "study.engine=torch", "study.sentences=10", "training.precision=float32"]
LOW_RANK = {"decoder.2.ffn": {"de": 2}}


@pytest.fixture
def study(mlmt, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, *settings, code=0):
        Path("study.yaml").write_text(yaml.safe_dump({"study": {"name": name}, "data": {"pairs": "en:all"}}))
        done = mlmt("run", "study.yaml", "--out", name, f"data.source={corpus}", *QUICK, *settings, code=code)
        if code == 0 and "--dry-run" not in settings:
            done.results = json.loads(Path(name, "results.json").read_text())
            done.rows = {row["condition"]: row for row in done.results["rows"]}
        return done

    return run


def model_of(row):
    return load_model(Path("study-runs", row["run"])).model


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_custom_strategy_and_a_plan_from_a_file_are_compared_with_the_baseline(study):
    Path("my-plan.yaml").write_text(yaml.safe_dump({"plan": LOW_RANK}))
    custom = "study.custom={two_groups: {sharing: [embedding, encoder], groups: de+nl}, low_rank: {plan: my-plan.yaml}}"
    listed = study("sharing", *toy.SETTINGS, custom, "study.conditions=full", "--dry-run").out
    assert "sharing=embedding,encoder groups=de+nl" in listed and "plan=(decoder.2.ffn)" in listed

    done = study("sharing", *toy.SETTINGS, custom, "study.conditions=full")
    assert list(done.rows) == ["two_groups", "low_rank", "full"]
    assert model_of(done.rows["two_groups"]).config.sharing_plan().groups == (("de", "nl"), ("ru",))
    rank, width, ffn_width = 2, toy.SHAPE["d_model"], toy.SHAPE["decoder_ffn_dim"]
    assert done.rows["low_rank"]["parameters"] - done.rows["full"]["parameters"] == 2 * rank * (width + ffn_width)
    assert done.rows["low_rank"]["gain"] == pytest.approx(done.rows["low_rank"]["bleu"] - done.rows["full"]["bleu"])
    assert done.results["recipe"]["study"]["custom"]["low_rank"] == {"plan": LOW_RANK}


@pytest.mark.parametrize(("name", "baseline"), [("sharing", "full"), ("specialize", "shared")])
def test_weights_of_the_sources_are_compared_on_the_pairs_into_the_pivot(study, name, baseline):
    custom = "study.custom={own_ffn: {plan: {encoder.*.ffn: {each_source: 2}}}}"
    done = study(name, *toy.SETTINGS, "study.owners=sources", custom)
    assert [condition for condition in done.rows if condition != "parent"] == ["own_ffn", baseline]
    assert {row["pair"] for row in done.results["rows"]} == {"de:en", "nl:en", "ru:en"}
    sources, rank, width, ffn_width = 3, 2, toy.SHAPE["d_model"], toy.SHAPE["encoder_ffn_dim"]
    added = done.rows["own_ffn"]["parameters"] - done.rows[baseline]["parameters"]
    assert added == sources * 2 * rank * (width + ffn_width)


def test_a_pretrained_parent_is_used_as_it_is_and_its_report_is_named(study, trained, mlmt, corpus):
    before = files_in(trained)
    settings = [f"study.parent={trained}", "study.conditions=shared,clusters", "study.k=2"]
    done = study("specialize", *settings, f"study.custom={json.dumps({'mine': {'plan': LOW_RANK}})}")
    assert list(done.rows) == ["parent", "mine", "shared", "clusters"]
    assert [row["steps"] for row in done.rows.values()] == [0, 3, 3, 3]
    assert model_of(done.rows["mine"]).config.plan == LOW_RANK
    assert files_in(trained) == before and trained.name not in json.dumps(done.results)

    translations = mlmt("translate", trained, "--to", "ru", stdin=(corpus / "test.en").read_text()).out.splitlines()
    chrf = CHRF().corpus_score(translations, [(corpus / "test.ru").read_text().splitlines()]).score
    chrf_table = done.out.partition("## Out of en: chrF")[2]
    assert re.search(r"\| parent \|[^|]*\|[^|]*\| ([\d.]+)", chrf_table)[1] == f"{chrf:.1f}"

    [report] = done.results["reports"]
    file = Path("study-runs", report["file"])
    [link] = re.findall(r"\]\((.*)\)", Path("specialize/results.md").read_text())
    assert f" is {file}\n" in done.out and Path("specialize", unquote(link)).samefile(file)
    assert "split into 2 clusters" in file.read_text()


def test_a_parent_on_the_hub_need_not_know_the_language(study, trained, hub, mlmt):
    mlmt("push", trained, "numbers")
    shutil.copytree(toy.write_corpus(Path("numbers")), "french")
    for file in Path("french").glob("*.nl"):
        file.rename(file.with_suffix(".fr"))
    settings = ["study.languages=de,fr", "study.directions=out_of", "study.conditions=load_encoder"]
    done = study("transfer", "data.source=french", "study.parent=me/numbers", *settings)
    assert [(row["condition"], row["pair"]) for row in done.results["rows"]] == [
        ("pretrained: parent", "en:de"),
        ("pretrained: load_encoder", "en:de"),
        ("pretrained: load_encoder", "en:fr"),
    ]
    assert done.results["notes"] == ["The pretrained model cannot translate en:fr, so it has no score for that pair."]
    assert done.results["recipe"]["study"]["parent"] == "me/numbers"


def test_a_stock_model_can_be_the_parent(study):
    stock, *_ = families.write("t5", Path("models/t5"))
    done = study("specialize", "study.parent=models/t5", "study.conditions=shared", "data.pairs=en:de")
    assert done.rows["parent"]["parameters"] == pytest.approx(stock.num_parameters(), rel=0.05)
    assert model_of(done.rows["shared"]).config.family == "t5"
    assert "models/t5" not in json.dumps(done.results)


def test_every_strategy_can_start_from_one_pretrained_model(study, trained):
    done = study("sharing", f"training.init_from={trained}", "study.conditions=key_query,full")
    assert done.rows["key_query"]["parameters"] > done.rows["full"]["parameters"]
    assert min(row["chrf"] for row in done.results["rows"]) > 50  # which three steps from nothing cannot reach


@pytest.mark.parametrize("key", ["study.parent", "training.init_from"])
def test_runs_are_reused_only_while_the_model_that_they_start_from_has_the_same_weights(study, trained, key):
    shutil.copytree(trained, "start")
    settings = [f"{key}=start", "study.conditions=shared", "data.pairs=en:de"]
    first = study("specialize", *settings)
    again = study("specialize", *settings)
    assert again.rows == first.rows and "Training " not in again.err

    model = load_model("start").model
    next(model.parameters()).data += 0.01
    model.save_pretrained("start")
    changed = study("specialize", *settings)
    assert "Done already" not in changed.err
    assert not {row["run"] for row in changed.rows.values()} & {row["run"] for row in first.rows.values()}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("sharing", ["study.custom=[mine]"], "a name and its settings"),
        ("sharing", ["study.custom={mine: {}}"], "needs `sharing` or a `plan`"),
        ("sharing", ["study.custom={mine: {plans: x}}"], "Did you mean 'plan'?"),
        ("sharing", ["study.custom={mine: {plan: nowhere.yaml}}"], "no file: nowhere.yaml"),
        ("sharing", ["study.custom={mine: {plan: {output: {de: much}}}}"], "cannot own 'much'"),
        ("sharing", ["study.custom={mine: {sharing: [encoder, fn]}}"], "Did you mean 'ffn'?"),
        ("sharing", ["study.custom={a|b: {sharing: none}}"], "cannot name a condition"),
        ("sharing", ["study.custom={full: {sharing: none}}"], "has a condition 'full' already"),
        ("sharing", ["study.owners=sources"], "needs a plan to compare"),
        ("sharing", ["study.parent=no/such/model"], "use training.init_from"),
        ("sharing", ["training.init_from=no/such/model"], "GNMT cannot start from"),
        ("transfer", ["study.custom={mine: {sharing: none}}"], "sharing and specialize"),
        ("transfer", ["study.parent=no/such/model"], "No such model folder"),
        ("transfer", ["study.parent=no/such/model", "training.init_from=no/such/model"], "Leave one of them out"),
        ("specialize", ["study.parent=no/such/model", "study.budget=0.1"], "no wider form"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(study, name, settings, message):
    assert message in study(name, *settings, code=2).err
    assert [file.name for file in Path().iterdir()] == ["study.yaml"]


@pytest.mark.slow
def test_a_pretrained_parent_serves_two_processes(two_processes, trained, corpus, tmp_path):
    settings = [f"data.source={corpus}", f"study.parent={trained}", "study.conditions=clusters", "study.k=2", *QUICK]
    done = two_processes("run", "sample/specialize", "--out", tmp_path / "out", *settings)
    assert done.stdout.count("The report on the pretrained model") == 1
    assert len(list(tmp_path.glob("study-runs/pretrained-*/analysis-*/2-clusters/report.html"))) == 1
