import random

import pytest
import torch
from transformers import AutoTokenizer, ByT5Tokenizer

from hf_mlmt import MlmtForConditionalGeneration, load_model, pipeline
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.new_language import add_language
from tests import families, toy

WORDS = {"af": "een twee drie vier vyf ses sewe agt", "el": "ένα δύο τρία τέσσερα πέντε έξι επτά οκτώ"}


@pytest.fixture(scope="module")
def more(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("more"), random.Random(1)
    for split, size in {"train": 300, "dev": 10}.items():
        rows = [rng.sample(range(8), rng.randint(2, 4)) for _ in range(size)]
        for language, words in {"en": toy.WORDS["en"], **{name: text.split() for name, text in WORDS.items()}}.items():
            (folder / f"{split}.{language}").write_text("".join(" ".join(words[n] for n in row) + "\n" for row in rows))
    return folder


@pytest.fixture
def add(mlmt, more):
    def run(model, language, out, *options, code=0):
        defaults = {"--pairs": f"en:{language}", "--like": "nl"}
        given = [word for name, value in defaults.items() if name not in options for word in (name, value)]
        data = ["--data", more, *given, "training.max_steps=2"]
        return mlmt("add-language", model, "--language", language, "--out", out, *data, *options, code=code)

    return run


def logits(folder, language):
    model, tokenizer = MlmtForConditionalGeneration.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.encode("two six one")
    return model(torch.tensor([model.config.marks("en", language).source(ids)]), labels=torch.tensor([ids])).logits


@pytest.mark.parametrize(("sharing", "asked"), [("full", "key_query"), ("ffn", "ffn"), ("none", "none")])
def test_it_starts_as_the_related_language(sharing, asked):
    model = toy.random_model(sharing)
    once = add_language(Checkpoint(model, ByT5Tokenizer()), "af", "de", asked)
    grown, batch = add_language(once, "fy", "af", asked).model, toy.random_batch([5, 5, 6])
    expected = model(**batch).logits
    batch["input_ids"][:2, 0] = torch.tensor([40, 41])
    torch.testing.assert_close(grown(**batch).logits, expected, atol=1e-5, rtol=0)


def test_new_languages_are_learned_and_the_others_stay_bit_for_bit(add, mlmt, trained, tmp_path):
    learning = ["training.max_steps=300", "training.learning_rate=0.02", "model.dropout=0"]
    add(trained, "af", first := tmp_path / "af", *learning)
    assert "done already" in add(trained, "af", first, *learning).err
    second = tmp_path / "el"
    assert "splits el badly" in add(first, "Greek", second).err
    for language in ("de", "nl", "ru", "en"):
        assert torch.equal(logits(second, language), logits(trained, language))
    assert torch.equal(logits(second, "af"), logits(first, "af"))
    assert AutoTokenizer.from_pretrained(second).get_vocab() == AutoTokenizer.from_pretrained(trained).get_vocab()
    for engine in ("torch", "ctranslate2"):
        assert mlmt("translate", second, "--to", "af", "--engine", engine, stdin="six two five").out == "ses twee vyf\n"
    mlmt("specialize", second, "--out", tmp_path / "split")
    assert torch.equal(logits(tmp_path / "split", "af"), logits(first, "af"))


def test_training_everything_reports_the_other_pairs(add, trained, corpus, tmp_path):
    out = add(trained, "af", tmp_path / "run", "--train-all", "--data", corpus).out
    assert "BLEU gain" in out and "en:ru" in out and "de:en" in out
    assert not torch.equal(logits(tmp_path / "run", "de"), logits(trained, "de"))


def test_mistakes(add, mlmt, trained, corpus, more, tmp_path):
    out = tmp_path / "run"
    assert "has de already" in add(trained, "de", out, "--data", corpus, code=2).err
    assert "de, nl, ru, en" in add(trained, "af", out, "--like", "fr", code=2).err
    assert "No pair translates into af" in add(trained, "af", out, "--pairs", "en:el", code=2).err
    assert "--train-all" in add(trained, "af", out, "--data", corpus, "--pairs", "en:af,en:de", code=2).err
    mlmt("specialize", trained, "--out", split := tmp_path / "split")
    command = ["train", "--data", more, "--pairs", "en:af", "--out", out, f"training.init_from={split}"]
    assert "mlmt add-language" in mlmt(*command, code=2).err


def test_fine_tuning_learns_a_new_target_beside_the_old_ones(mlmt, trained, corpus, more, tmp_path):
    data = ["--data", more, "--data", corpus, "--pairs", "en:af,en:de", f"training.init_from={trained}"]
    mlmt("train", *data, "--out", tmp_path, "training.max_steps=300", "training.learning_rate=0.01", "model.dropout=0")
    found = pipeline(model=tmp_path)(["six two five"] * 2, tgt_lang=["af", "de"])
    assert [one["translation_text"] for one in found] == ["ses twee vyf", "sechs zwei fünf"]


@pytest.mark.parametrize("family", families.NAMES)
def test_every_family_gains_a_source_and_a_target_in_a_new_script_and_keeps_its_output(family, mlmt, tmp_path):
    """No family has Saho or Mingrelian, and Georgian letters are in none of these vocabularies."""
    families.write(family, tmp_path / "stock")
    rows = [("one two", "ერთი ორი"), ("six", "ექვსი"), ("two six", "ორი ექვსი")]
    for split in ("train", "dev"):
        (tmp_path / f"{split}.tsv").write_text("ssy\txmf\n" + "".join(f"{a}\t{b}\n" for a, b in rows))
    mlmt("import", tmp_path / "stock", "--languages", "en,de", "--out", parent := tmp_path / "parent")
    data = ["--data", tmp_path / "train.tsv", "--data", tmp_path / "dev.tsv", "--pairs", "ssy:xmf"]
    settings = ["--language", "xmf", "--like", "de", "training.max_steps=3", "training.eval_on_start=false"]
    mlmt("add-language", parent, *data, *settings, "--out", run := tmp_path / "run")
    grown = load_model(run).tokenizer
    assert grown.decode(grown("ორი ექვსი")["input_ids"], skip_special_tokens=True).endswith("ორი ექვსი")
    for engine in ("torch", "ctranslate2"):
        options = ["--from", "en", "--to", "de", "--beams", 1, "--engine", engine]
        before, after = (mlmt("translate", model, *options, stdin="one two\nsix").out for model in (parent, run))
        assert before == after or family == "m2m100"  # whose new pieces cannot be kept from the old languages
    options = ["--from", "ssy", "--to", "xmf", "--beams", 1]
    assert (
        mlmt("translate", run, *options, stdin="two").out
        == mlmt("translate", run, *options, "--engine", "ctranslate2", stdin="two").out
    )
