import copy
import json
from collections import defaultdict

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional as F

import hf_mlmt
from hf_mlmt import head_importance, load_corpus
from tests import families
from tests.families import SOURCES, TARGETS


def one_sentence_loop(model, examples, heads, smoothing=0.1):
    """Uses no gate, mask or hook: the derivative by a head's gate is the sum of weight times gradient over
    that head's columns of the output projection."""
    totals = defaultdict(float)
    model.eval()
    for source, target in examples:
        model.zero_grad()
        logits = model(input_ids=torch.tensor([source]), labels=torch.tensor([target])).logits[0]
        F.cross_entropy(logits, torch.tensor(target), reduction="sum", label_smoothing=smoothing).backward()
        found = defaultdict(list)
        for name, weight in model.named_parameters():
            if weight.grad is not None and name.endswith("weight") and {"out_proj", "o", "out"} & set(name.split(".")):
                is_cross = any(word in name for word in ("encoder_attn", "EncDec", "cross_attention"))
                kind = "cross" if is_cross else "decoder_self" if "decoder" in name else "encoder"
                found[kind].append((weight.data * weight.grad).sum(0).view(heads, -1).sum(1).abs().double())
        for kind, layers in found.items():
            totals[kind] = totals[kind] + torch.stack(layers)
    return {kind: F.normalize(total, dim=1).numpy() for kind, total in totals.items()}


def assert_equal_scores(found, expected):
    assert set(expected) == {"encoder", "decoder_self", "cross"}
    for kind, scores in expected.items():
        np.testing.assert_allclose(found[kind], scores, atol=1e-4)


@pytest.mark.parametrize(("sharing", "smoothing"), [("full", None), ("key_query", 0.0), ("none", 0.3)])
def test_batched_importance_equals_a_one_sentence_loop(sharing, smoothing, trained, corpus):
    loaded = hf_mlmt.pipeline(model=trained)
    model = loaded.model if sharing == "full" else hf_mlmt.specialize(loaded.model, sharing=sharing)
    tokenizer = loaded.tokenizer
    sources, targets = load_corpus(corpus, "en:ru")["dev"].texts(range(20))
    found = head_importance(model, tokenizer, sources, targets, "en:ru", label_smoothing=smoothing)
    tag = model.config.language_tags["ru"]
    examples = [([tag, *tokenizer.encode(s)], tokenizer.encode(t)) for s, t in zip(sources, targets, strict=True)]
    assert_equal_scores(found, one_sentence_loop(model, examples, 4, 0.1 if smoothing is None else smoothing))


def examples_for(tokenizer, prefix, sources, targets):
    encoded = tokenizer([prefix + source for source in sources], text_target=targets)
    return list(zip(encoded["input_ids"], encoded["labels"], strict=True))


@pytest.mark.parametrize("family", families.NAMES)
def test_every_family_equals_a_one_sentence_loop(family, tmp_path):
    model, tokenizer, prefix, languages = families.build(family, tmp_path)
    found = head_importance(model, tokenizer, SOURCES, TARGETS, "en:de")
    assert getattr(tokenizer, "tgt_lang", None) is None
    for name, value in languages.items():
        setattr(tokenizer, name, value)
    assert_equal_scores(found, one_sentence_loop(model, examples_for(tokenizer, prefix, SOURCES, TARGETS), 4))


def test_a_prefix_overrides_the_familys(tmp_path):
    model, tokenizer, *_ = families.build("byt5", tmp_path)
    found = head_importance(model, tokenizer, SOURCES, TARGETS, "en:de", prefix="In {language} ({code}): ")
    assert_equal_scores(
        found, one_sentence_loop(model, examples_for(tokenizer, "In German (de): ", SOURCES, TARGETS), 4)
    )


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_is_left_as_it_was_found(fails, tmp_path, monkeypatch):
    model, tokenizer, *_ = families.build("marian", tmp_path)
    model.train().get_encoder().eval().layers[0].requires_grad_(False)

    def state():
        modules = [(module.training, len(module._forward_pre_hooks)) for module in model.modules()]
        return modules, [(weight.requires_grad, weight.grad) for weight in model.parameters()]

    before, weights = state(), copy.deepcopy(model.state_dict())
    if fails:
        monkeypatch.setattr(torch.autograd, "grad", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            head_importance(model, tokenizer, SOURCES, TARGETS, "en:de")
    else:
        with torch.no_grad():
            head_importance(model, tokenizer, SOURCES, TARGETS, "en:de")
    assert state() == before
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)


def test_what_cannot_be_measured_is_refused(tmp_path, mlmt, corpus):
    model, tokenizer, *_ = families.build("bart", tmp_path)
    with pytest.raises(ValueError, match="Load it with AutoModelForSeq2SeqLM"):
        head_importance(model.model, tokenizer, SOURCES, TARGETS, "en:de")
    model.get_decoder().layers[1].encoder_attn.out_proj.weight.data.zero_()
    with pytest.raises(ValueError, match="cross layer 2 are zero"):
        head_importance(model, tokenizer, SOURCES, TARGETS, "en:de")
    transformers.GPT2Config().save_pretrained(tmp_path / "gpt")
    err = mlmt("analyze", tmp_path / "gpt", "--data", corpus, "--pairs", "en:de", "--out", tmp_path / "out", code=2).err
    assert "'gpt2' model, which is not supported" in err


@pytest.mark.slow
def test_t5_small_on_ntrex_equals_a_one_sentence_loop(real_data, mlmt, tmp_path):
    name, targets = "google-t5/t5-small", {"de": "German", "fr": "French", "ro": "Romanian"}
    lines = {}
    for language in ("en", *targets):
        lines[language] = (real_data / f"ntrex/test.{language}").read_text(encoding="utf-8").split("\n")[:1997:50]
        (tmp_path / f"test.{language}").write_text("\n".join(lines[language]), encoding="utf-8")
    options = ["--pairs", "en:de,en:fr,en:ro", "--split", "test", "--sentences", 40, "--out", tmp_path / "out"]
    mlmt("analyze", name, "--data", tmp_path, *options)
    found = json.loads((tmp_path / "out/importance.json").read_text())["pairs"]
    model, tokenizer = (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    for code, language in targets.items():
        examples = examples_for(tokenizer, f"translate English to {language}: ", lines["en"], lines[code])
        assert_equal_scores(found[f"en:{code}"], one_sentence_loop(model, examples, 8))
