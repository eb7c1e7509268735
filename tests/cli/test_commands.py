import json
import subprocess
import sys

import pytest
import sacrebleu

from tests.toy import SETTINGS, WORDS


def test_help_loads_no_torch():
    code = "import sys; from hf_mlmt.cli.main import run; run(['train', '--help']); print('torch' in sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--pairs" in out
    assert out.endswith("False\n")


def test_translate_gives_one_line_for_each_line(trained, mlmt):
    text = "\ufeffone two\r\n\r\n  \r\nthree\u2028four\rfive\r\nsix seven"
    assert (
        mlmt("translate", trained, "--to", "German", stdin=text).out == "eins zwei\n\n\ndrei vier fünf\nsechs sieben\n"
    )
    assert mlmt("translate", trained, "--to", "de", stdin="").out == ""


@pytest.mark.parametrize("stdin", ["one two\rsix".encode("utf-16"), "\ufeffone two\nsix\n".encode("utf-16-be")])
def test_translate_reads_as_a_corpus_is_read(stdin, trained, mlmt):
    assert (
        mlmt("translate", trained, "--to", "de", stdin=stdin).out
        == mlmt("translate", trained, "--to", "de", stdin="one two\nsix").out
    )


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_a_typed_tag_does_not_change_the_language(engine, trained, mlmt):
    typed = ">>ru<< one two three\none two three >>ru<<\n</s> >>ru<< one two three\n"
    lines = mlmt("translate", trained, "--to", "de", "--engine", engine, "--no-protect", stdin=typed).out.splitlines()
    assert len(lines) == 3
    assert all(line and set(line.split()) <= set(WORDS["de"]) for line in lines)


@pytest.mark.parametrize(
    ("options", "stdin", "message"),
    [
        ([], "one", "--to. The choices are: de, nl, ru, en"),
        (["--to", "fr"], "one", "Unknown target language 'fr' for this model. The choices are: de, nl, ru, en"),
        (["--to", "de"], b"one\n\xe9\n", "Standard input, line 2 is not valid utf-8"),
        (["--to", "de"], "one\n" + "two " * 1100, "line 2 has 1102 tokens"),
    ],
)
def test_translate_names_a_mistake(options, stdin, message, trained, mlmt):
    assert message in mlmt("translate", trained, *options, stdin=stdin, code=2).err


def test_a_folder_that_holds_no_whole_model_is_named(trained, mlmt, tmp_path):
    assert "is not a model" in mlmt("translate", tmp_path, code=2).err
    (tmp_path / "config.json").write_bytes((trained / "config.json").read_bytes())
    (tmp_path / "model.safetensors").write_bytes((trained / "model.safetensors").read_bytes()[:999])
    assert f"Cannot load the model in {tmp_path}" in mlmt("translate", tmp_path, code=2).err


def test_evaluate_scores_what_it_saves(trained, corpus, mlmt, tmp_path):
    options = ["--data", corpus, "--pairs", "en:ru,nl:de", "--json", "--output", tmp_path, "--against", trained]
    found = json.loads(mlmt("evaluate", trained, *options).out)["pairs"]
    assert found["en:ru"]["bleu"] > 90 > found["nl:de"]["bleu"]  # it never saw Dutch sources
    sources, translations, references = (
        (tmp_path / f"nl_de.{name}.txt").read_text().splitlines() for name in ("source", "translation", "reference")
    )
    assert [sources, references] == [(corpus / f"test.{name}").read_text().splitlines() for name in ("nl", "de")]
    assert found["nl:de"]["bleu"] == sacrebleu.corpus_bleu(translations, [references]).score
    assert found["nl:de"]["chrf"] == sacrebleu.corpus_chrf(translations, [references]).score
    assert (found["nl:de"]["sentences"], found["nl:de"]["against"]["bleu_p"]) == (20, 1)
    assert mlmt("translate", trained, "--to", "de", stdin="\n".join(sources)).out.splitlines() == translations


@pytest.mark.parametrize(
    ("ending", "options", "tokenize"),
    [
        (" &apos;s .", ["data.detokenize=false"], "none"),
        (" &apos;s .", ["data.detokenize=false", "--tokenize", "intl"], "intl"),
        (" &apos;s .", [], "13a"),
        (".", ["data.detokenize=false"], "13a"),
    ],
)
def test_evaluate_does_not_tokenize_twice(ending, options, tokenize, trained, mlmt, tmp_path):
    (tmp_path / "test.tsv").write_text(f"en\tde\none two three four five\teins zwei drei vier fünf{ending}\n")
    options = ["--data", tmp_path / "test.tsv", "--pairs", "en:de", "--against", trained, *options]
    found = json.loads(mlmt("evaluate", trained, "--json", "--output", tmp_path / "out", *options).out)["pairs"][
        "en:de"
    ]
    ours, theirs = ((tmp_path / f"out/en_de.{n}.txt").read_text().splitlines() for n in ("translation", "reference"))
    expected = sacrebleu.corpus_bleu(ours, [theirs], tokenize=tokenize).score
    assert found["bleu"] == found["against"]["bleu"] == expected > 0
    assert f"tok:{tokenize}" in found["signature"]


def test_data_counts_and_dumps(mlmt, tmp_path):
    (tmp_path / "test.tsv").write_text("en\tde\nYes , now .\tJa , jetzt .\nNo .\t\n")
    out = " ".join(mlmt("data", "--data", tmp_path).out.split())
    assert "de:en test 1 1 empty 10 (10) 9 (9) 0 0" in out
    assert f"{tmp_path}/test.tsv: test column 'en': en" in out
    dumped = mlmt("data", "--data", tmp_path, "--pairs", "en:de", "--dump")
    assert json.loads(dumped.out) == {"src_lang": "en", "tgt_lang": "de", "src": "Yes, now.", "tgt": "Ja, jetzt."}
    assert "data.detokenize=false" in dumped.err
    assert "Dropped from test: 1 empty" in dumped.err
    assert "Ja , jetzt ." in mlmt("data", "--data", tmp_path, "--dump", "data.detokenize=false").out


def test_run_trains_scores_analyzes_and_translates(corpus, mlmt, tmp_path):
    settings = [f"data.source={corpus}", "data.pairs=en:de,en:nl", *SETTINGS, "training.max_steps=60"]
    out = mlmt("run", "quickstart", "--out", tmp_path, *settings).out
    for expected in ("Scores on the test split", "nrefs:1", "en:xx", f"mlmt translate {tmp_path} --from en --to de"):
        assert expected in out
    assert (tmp_path / "analysis/report.html").exists()
    assert list(json.loads((tmp_path / "test/scores.json").read_text())["pairs"]) == ["en:de", "en:nl"]


def test_the_papers_set_up_is_a_recipe(corpus, mlmt, tmp_path):
    assert "noam_factor: 2" in mlmt("run", "sachan_neubig", "--dry-run").out
    data = ["--data", corpus, "--pairs", "en:de,en:ru", *SETTINGS, "training.max_steps=2"]
    assert "Trained for 2 steps" in mlmt("train", "--config", "sachan_neubig", "--out", tmp_path, *data).out


@pytest.mark.slow
def test_the_quickstart_learns_its_phrasebook(tmp_path):
    command = [sys.executable, "-m", "hf_mlmt", "run", "quickstart"]
    assert "demonstration" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    scores = json.loads((tmp_path / "runs/quickstart/test/scores.json").read_text())["pairs"]
    assert min(pair["chrf"] for pair in scores.values()) >= 90
