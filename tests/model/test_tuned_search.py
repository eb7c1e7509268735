"""The ban on repeats is only for translations that loop."""

import pytest

from hf_mlmt import load_corpus, load_model, pipeline
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.decoding.tuned_search import loops
from hf_mlmt.storage.old_configs import search_changes
from tests.toy import random_model

TUNED = {"length_penalty": 1.5, "no_repeat_ngram_size": 3}


def has_repeat(ids):
    trigrams = list(zip(ids, ids[1:], ids[2:], strict=False))
    return len(set(trigrams)) < len(trigrams)


def test_a_name_or_a_refrain_may_be_said_twice_and_a_loop_may_not():
    name, other = [7, 8, 9, 10], list(range(20, 28))
    assert not loops([1, 2, 3, 4], [*name, *other, *name])
    assert not loops([1, 2, 3, 4] * 3, [*name, 11] * 3)
    assert loops([1, 2, 3, 4], [*other, *name * 3])
    assert loops([1, 2, 3, 4], [5] * 8)


def test_only_a_translation_that_loops_is_searched_again_with_the_ban():
    model, sources = random_model(), [Source([4, piece, piece + 1, 3]) for piece in range(8, 30)]
    model.decoder.output[0].bias.data[3] += 1
    free = decode(model, sources, length_penalty=1.5)
    banned = decode(model, sources, length_penalty=1.5, no_repeat_ngram_size=3)
    model.generation_config.tuned_search = TUNED
    looping = [own[0].was_stopped or loops(source.ids, own[0].ids) for source, own in zip(sources, free, strict=True)]
    expected = [(banned if is_loop else free)[number][0].ids for number, is_loop in enumerate(looping)]
    assert [found[0].ids for found in decode(model, sources)] == expected and any(looping)
    own = decode(model, sources, no_repeat_ngram_size=0)
    assert [found[0].ids for found in own] == [found[0].ids for found in free]


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_both_engines_keep_a_right_repeat_and_break_a_loop(engine, trained, mlmt, tmp_path):
    model, tokenizer = load_model(trained)
    model.generation_config.tuned_search = TUNED | {"no_repeat_ngram_size": 1}
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    command = ["translate", tmp_path, "--to", "de", "--engine", engine]
    assert mlmt(*command, stdin="two six two").out == mlmt("translate", trained, *command[2:], stdin="two six two").out
    model.decoder.output[0].bias.data[tokenizer.convert_tokens_to_ids("▁zwei")] += 30
    model.save_pretrained(tmp_path)
    assert mlmt(*command, stdin="two six").out.count("zwei") == 1


def test_a_ban_that_the_user_sets_stays(trained, tmp_path):
    model, tokenizer = load_model(trained)
    model.generation_config.update(**TUNED)
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    assert pipeline(model=tmp_path).model.generation_config.no_repeat_ngram_size == 3


@pytest.mark.parametrize(
    ("stored", "is_pretrained", "chosen", "is_migrated"),
    [
        (TUNED, False, None, True),
        (TUNED, True, TUNED, True),
        (TUNED, True, None, False),
        (TUNED, False, {}, False),
        (TUNED, False, {"length_penalty": 1.0, "no_repeat_ngram_size": 0}, False),
        ({"no_repeat_ngram_size": 4}, False, None, False),
        ({"length_penalty": 0.6, "no_repeat_ngram_size": 3}, False, None, False),
    ],
)
def test_only_a_ban_that_a_run_has_stored_is_migrated(stored, is_pretrained, chosen, is_migrated):
    assert bool(search_changes(stored, is_pretrained, chosen)) == is_migrated


@pytest.mark.slow
def test_hardly_any_real_translation_counts_as_a_loop(real_data):
    corpus = load_corpus(real_data / "iwslt15", "en:vi")
    tokenizer, dev = corpus.train_tokenizer(8000), corpus["dev"]
    sources, references = (tokenizer(side)["input_ids"] for side in dev.texts(range(len(dev))))
    assert sum(map(has_repeat, references)) > 0.05 * len(dev)
    assert sum(map(loops, sources, references)) < 0.002 * len(dev)
