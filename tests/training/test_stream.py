import random
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

from hf_mlmt import MlmtConfig, load_corpus
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.copy_examples import CopyExamples
from hf_mlmt.data.batching.encoded import Example, encode_split
from hf_mlmt.data.batching.flat import Spans, as_run
from hf_mlmt.data.batching.subword_sampling import Sampling, SubwordSampler
from hf_mlmt.model.languages import Marks
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.inputs.stream import Feed, batch_stream


@pytest.fixture(scope="module")
def prepared(corpus):
    data = load_corpus(corpus, "en:de,en:nl")
    tokenizer, config = data.train_tokenizer(420), MlmtConfig(language_tags={"de": 4, "nl": 5})
    bitexts = encode_split(data["train"], tokenizer, config, 256)[0]
    return Feed(BatchPlan(bitexts, 400, 2.0, False, 0, [Pair("en", "de")]), config), tokenizer


def examples(feed, progress=0.0, **changes):
    batches = replace(feed, progress=lambda number: progress, **changes).batches(0, 1)
    return [example for batch in islice(batches, 20) for example in unpadded(batch)]


def unpadded(batch):
    rows = zip(batch["input_ids"], batch["attention_mask"], batch["labels"], batch["language_ids"], strict=True)
    return [Example(ids[mask == 1].tolist(), labels[labels >= 0].tolist(), int(id_)) for ids, mask, labels, id_ in rows]


def sampled_plainly(sampler, ids, rng):
    sampled = []
    for token in ids:
        ways = sampler.halves[sampler.first_ways[token] :][: sampler.way_counts[token]].tolist()
        if rng.random() < sampler.rate and ways:
            sampled += sampled_plainly(sampler, ways[int(rng.random() * len(ways))], rng)
        else:
            sampled.append(token)
    return sampled


def varied_plainly(feed, batch, number, progress):
    """One token at a time, with Python's own random numbers."""
    rng = random.Random(number << 32 | feed.plan.seed)
    for index, position in batch.tolist():
        bitext = feed.plan.bitexts[index]
        marks = bitext.marks
        source = bitext.source[int(bitext.rows[position])].as_py()
        target = bitext.target[int(bitext.rows[position])].as_py()
        plain = Example(marks.source(source), marks.target(target), marks.language_id)
        if progress < 0.6 and rng.random() < feed.reversed_share:
            marks = Marks([feed.config.decoder_start_token_id])
            source, target = target, source
        if feed.sampler:
            source = sampled_plainly(feed.sampler, source, rng)
            target = sampled_plainly(feed.sampler, target, rng) if progress < 0.85 else target
        varied = Example(marks.source(source), marks.target(target), plain.language_id)
        yield varied if varied.length <= feed.config.max_position_embeddings else plain


@pytest.mark.parametrize("reversed_share", [0, 0.5])
@pytest.mark.parametrize("rate", [0, 1e-9, 0.1, 0.6, 1.0])
def test_batches_equal_those_made_one_token_at_a_time(prepared, rate, reversed_share):
    feed, tokenizer = prepared
    bitexts = [
        replace(bitext, source=in_chunks(bitext.source), marks=Marks([4, 7], [8], [9] * index, [10], index))
        for index, bitext in enumerate(feed.plan.bitexts)
    ]
    plan = replace(feed.plan, bitexts=bitexts, seed=7)
    sampler = SubwordSampler(tokenizer, rate) if rate else None
    config = feed.config.changed(max_position_embeddings=18)
    feed = Feed(plan, config, None, sampler, reversed_share, progress=lambda number: number / 10)
    for number, rows, batch in zip(range(10), plan, feed.batches(0, 1), strict=False):
        assert unpadded(batch) == list(varied_plainly(feed, rows, number, number / 10))


def in_chunks(column):
    whole = column.combine_chunks()
    return pa.chunked_array([whole[:1], whole[1:1], whole[1:150], whole[150:]])


@pytest.mark.parametrize("rate", [0.2, 1.0])
def test_sampled_pieces_spell_the_same_text(prepared, rate):
    feed, tokenizer = prepared
    sampler = SubwordSampler(tokenizer, rate)
    for ids in [*(one.source for one in examples(feed)), tokenizer("né 😀 </s> >>de<<")["input_ids"]]:
        assert tokenizer.decode(sampled(sampler, [ids])[0]) == tokenizer.decode(ids)
    word = max(examples(feed)[0].target[:-1], key=lambda piece: len(tokenizer.convert_ids_to_tokens(piece)))
    assert sum(ids != [word] for ids in sampled(sampler, [[word]] * 2000)) / 2000 == pytest.approx(rate, abs=0.03)


def sampled(sampler, sentences):
    spans = Spans.joined(list(map(as_run, sentences)), (-1, 1))
    sampling = Sampling(sampler, spans, np.random.RandomState(0))
    sampling.split([(0, len(spans.ids))])
    ids, starts, _ = sampling.result()
    return [sentence.tolist() for sentence in np.split(ids, starts[1:, 0])]


def test_the_last_phase_samples_only_the_source(prepared):
    feed, tokenizer = prepared
    plain, sampler = examples(feed), SubwordSampler(tokenizer, 0.3)
    for progress, changes_target in [(0.8, True), (0.9, False)]:
        sampled = examples(feed, progress, sampler=sampler)
        assert [one.source for one in sampled] != [one.source for one in plain]
        assert ([one.target for one in sampled] != [one.target for one in plain]) == changes_target


def test_a_sentence_that_would_grow_too_long_stays_as_it_is(prepared):
    feed, tokenizer = prepared
    limit = max(one.length for one in examples(feed))
    config, sampler = feed.config.changed(max_position_embeddings=limit), SubwordSampler(tokenizer, 1.0)
    assert max(one.length for one in examples(feed, config=config, sampler=sampler)) == limit


def test_the_first_phase_reverses_its_share_of_the_pairs(prepared):
    plain = examples(feed := prepared[0])
    changed = [(a, b) for a, b in zip(plain, examples(feed, 0.5, reversed_share=0.4), strict=True) if a != b]
    assert len(changed) / len(plain) == pytest.approx(0.4, abs=0.05)
    assert all((new.source, new.target) == ([2, *old.target], old.source[1:]) for old, new in changed)
    assert examples(feed, 0.6, reversed_share=0.4) == plain


@pytest.mark.parametrize(("progress", "share"), [(0.8, 0.5), (0.9, 0.9)])
def test_the_focus_gets_more_in_the_last_phase(prepared, progress, share):
    tags = [one.source[0] for one in examples(prepared[0], progress, last_focus_share=0.9)]
    assert tags.count(4) / len(tags) == pytest.approx(share, abs=0.05)


def test_the_sentences_that_were_drawn_are_counted_through_both_phases(prepared):
    feed = replace(prepared[0], last_focus_share=0.9, progress=lambda number: 0.7 + number / 60)
    tags = [tag for batch in islice(feed.batches(0, 1), 18) for tag in batch["input_ids"][:, 0].tolist()]
    assert feed.sentences_in(18) == {Pair("en", "de"): tags.count(4), Pair("en", "nl"): tags.count(5)}


def test_a_resumed_run_and_every_rank_get_the_same_examples(prepared):
    plain, tokenizer = prepared
    varying = CopyExamples(plain.plan, tokenizer, 0.3, 256), SubwordSampler(tokenizer, 0.2), 0.5, 0.9

    def labels(rank, ranks, done):
        feed = Feed(plain.plan, plain.config, *varying, lambda number: number / 8)
        return [batch["labels"].tolist() for batch in islice(batch_stream(feed, rank, ranks, done), 8)]

    assert labels(1, 2, 1)[:3] == labels(0, 1, 0)[3::2]
