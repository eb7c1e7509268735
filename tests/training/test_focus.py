import json
from collections import Counter
from itertools import islice

import pytest

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, load_model
from tests import toy


@pytest.mark.parametrize(("focus", "least", "expected"), [("en:de", 0.7, 0.7), ("en:de,en:nl", 0.2, 2 / 3)])
def test_the_focus_gets_at_least_its_share_and_alone_is_scored(trained, corpus, tmp_path, focus, least, expected):
    (model, tokenizer), data = load_model(trained), load_corpus(corpus, "en:all")
    args = MlmtTrainingArguments(tmp_path, max_steps=1, batch_tokens=192, focus=focus, focus_share=least)
    trainer = MlmtTrainer(
        model, args, train_dataset=data["train"], eval_dataset=data["dev"], processing_class=tokenizer
    )
    plan = trainer.setup.batch_plan()
    drawn = Counter(str(plan.bitexts[index].pair) for batch in islice(plan, 300) for index in batch[:, 0])
    assert sum(drawn[pair] for pair in focus.split(",")) / drawn.total() == pytest.approx(expected, abs=0.02)
    assert {key.split("_")[1] for key in trainer.evaluate() if ":" in key} == set(focus.split(","))


def test_a_longer_run_leaves_more_to_the_helpers_and_another_focus_is_another_run(corpus, mlmt, tmp_path):
    command = ["train", "--data", corpus, "--pairs", "en:all", *toy.SETTINGS, "training.batch_tokens=512"]
    shares = []
    for steps in (2, 60):
        mlmt(*command, "training.focus=EN:DE", f"training.max_steps={steps}", "--out", tmp_path / str(steps))
        shares.append(json.loads((tmp_path / f"{steps}/request.json").read_text())["resolved"]["training.focus_share"])
    assert shares[0] > shares[1]
    again = [*command, "training.max_steps=2", "--out", tmp_path / "2"]
    assert "training.focus was en:de" in mlmt(*again, "training.focus=en:nl", code=2).err
    assert "but the pairs are" in mlmt(*command, "training.focus=de:en", "--out", tmp_path / "no", code=2).err
