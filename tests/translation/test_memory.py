"""Batches that follow the free memory, and running out of it."""

import weakref

import pytest
import torch
from torch.profiler import profile

from hf_mlmt import pipeline
from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding import batches, search
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.halving import Halving, is_out_of_memory
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.decoding.lengths import length_batches
from hf_mlmt.model.decoding.memory import SHARE_OF_FREE_MEMORY, budget_within
from hf_mlmt.model.decoding.stepping import DecoderSteps
from hf_mlmt.translation.ctranslate2_engine import Exported
from tests.toy import ending_model, random_model, random_sources

LINES = ["two six", "five one seven two", "four", "one two three four five six seven eight one two", "six one"]


def limit_memory(monkeypatch, fits):
    """Fail in a search's second step unless `fits(rows, longest source)`, and return each batch's rows."""
    tried = []
    start = DecoderSteps.__init__
    advance = DecoderSteps.advance

    def noted_start(self, model, encoded, *arguments):
        tried.append(len(encoded))
        self.fits = fits(*encoded.shape[:2])
        start(self, model, encoded, *arguments)

    def limited_advance(self, *arguments):
        if self._steps == 1 and not self.fits:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return advance(self, *arguments)

    monkeypatch.setattr(DecoderSteps, "__init__", noted_start)
    monkeypatch.setattr(DecoderSteps, "advance", limited_advance)
    return tried


def test_a_batch_that_runs_out_of_memory_is_halved_with_the_same_output(monkeypatch):
    model = ending_model()
    sources = [Source([4, first, 9, 3]) for first in range(8, 40)]
    expected = [hypothesis for found in decode(model, sources, num_beams=2, max_length=8) for hypothesis in found]
    tried = limit_memory(monkeypatch, lambda rows, _: rows <= 5)
    halved = decode(model, sources, batch_size=16, num_beams=2, max_length=8)
    assert tried == [16, 8, *[4] * 8]  # a size that has failed is not tried again
    assert [hypothesis for found in halved for hypothesis in found] == [
        hypothesis._replace(score=pytest.approx(hypothesis.score, abs=1e-4)) for hypothesis in expected
    ]


def test_the_failed_batch_is_freed_before_its_halves_run():
    tensors = []

    def work(batch):
        assert [tensor for tensor in tensors if tensor() is not None] == []
        held = torch.zeros(len(batch))
        tensors.append(weakref.ref(held))
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return batch

    assert Halving([[1]] * 3).run(work, [0, 1, 2]) == [0, 1, 2]


def test_only_a_lack_of_memory_halves_a_batch():
    with pytest.raises(RuntimeError) as real:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(real.value)
    with pytest.raises(RuntimeError, match="must match the size"):
        Halving([[1]] * 2).run(lambda _: torch.zeros(2) + torch.zeros(3), [0, 1])


def test_the_command_goes_on_and_names_a_sentence_that_cannot_fit(trained, mlmt, monkeypatch):
    command = ["translate", trained, "--to", "de"]
    expected = mlmt(*command, stdin="\n".join(LINES)).out
    with monkeypatch.context() as patch:
        limit_memory(patch, lambda rows, _: rows == 1)
        done = mlmt(*command, stdin="\n".join(LINES))
    assert done.out == expected
    assert done.err == "Memory ran out, so translating goes on in smaller batches.\n"

    limit_memory(monkeypatch, lambda _, longest: longest < 10)
    done = mlmt(*command, stdin="\n".join(LINES), code=2)
    assert done.out.splitlines() == expected.splitlines()[:3]
    assert "Error: Input line 4 has 12 tokens, and does not fit into memory" in done.err


def test_placing_tags_goes_on_too(trained):
    translator = pipeline(model=trained, tgt_lang="de")
    texts = ["two <b>six</b> one", "<i>four</i> five", "one <b>two</b>"]
    expected = translator(texts)
    tried = []

    def limit(module, args, kwargs):
        tried.append(len(kwargs["input_ids"]))
        if tried[-1] > 1:
            raise torch.OutOfMemoryError

    translator.model.register_forward_pre_hook(limit, with_kwargs=True)
    assert translator(texts) == expected
    assert tried == [3, 2, 1, 1, 1]


def test_ctranslate2_goes_on_too(trained, mlmt, monkeypatch):
    command = ["translate", trained, "--to", "de", "--engine", "ctranslate2"]
    expected = mlmt(*command, stdin="\n".join(LINES)).out
    unlimited = Exported._search

    def limited(self, translator, settings, patience, texts, limits):
        if len(texts) > 2:
            raise RuntimeError("CUDA failed with error out of memory")
        return unlimited(self, translator, settings, patience, texts, limits)

    monkeypatch.setattr(Exported, "_search", limited)
    done = mlmt(*command, stdin="\n".join(LINES))
    assert done.out == expected and "smaller batches" in done.err


def test_weights_that_do_not_fit_give_one_message(trained, corpus, mlmt, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("hf_mlmt.model.base.MlmtPreTrainedModel.to", fail)
    message = "weights do not fit into the GPU's free memory in float32"
    assert message in mlmt("evaluate", trained, "--data", corpus, "--precision", "float32", code=2).err
    with pytest.raises(UserError, match=message):
        pipeline(model=trained, device="meta")


def peak_bytes(work):
    """Return the most memory that torch's allocator held for this work."""
    with profile(profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max())


@pytest.mark.parametrize(("vocab_size", "length"), [(20_000, 4), (40, 30)])
def test_a_batch_takes_about_its_share_of_the_free_memory(vocab_size, length, monkeypatch):
    """The scores take the memory in the first case, and the keys and values in the second."""
    monkeypatch.setattr(search, "CPU_STEPS_PER_CHECK", search.GPU_STEPS_PER_CHECK)
    monkeypatch.setattr(search, "CPU_LOGITS_PER_CHUNK", 10**12)
    free = 20 * 2**20
    model = random_model(vocab_size=vocab_size, decoder_layers=4)
    budget = budget_within(free, model.config, model.dtype, beams=4)
    monkeypatch.setattr(batches, "batch_budget", lambda *_: budget)
    rows = len(next(length_batches([length] * 1000, budget.tokens, None, budget.row_overhead)))
    sources = [Source([4, *[9] * (length - 2), 3])] * rows
    steps = length * 3 // 2
    peak = peak_bytes(lambda: decode(model, sources, num_beams=4, min_length=steps, max_length=steps))
    assert 0.4 < peak / (SHARE_OF_FREE_MEMORY * free) < 1


def test_batches_keep_to_the_budget(monkeypatch):
    model = ending_model()
    tried = limit_memory(monkeypatch, lambda *_: True)
    for free in (0, 10**9):
        monkeypatch.setattr(batches, "batch_budget", lambda *_, f=free: budget_within(f, model.config, model.dtype, 2))
        decode(model, random_sources([4] * 3), num_beams=2, max_length=4)
    assert tried == [1, 1, 1, 3]


def test_the_batch_size_is_an_option_everywhere(trained, corpus, mlmt, monkeypatch):
    tried = limit_memory(monkeypatch, lambda *_: True)
    mlmt("translate", trained, "--to", "de", "--batch-size", 2, stdin="\n".join(LINES) + "\n")
    mlmt("evaluate", trained, "--data", corpus, "--pairs", "en:de", "--sentences", 7, "--batch-size", 4)
    pipeline(model=trained, batch_size=3)(LINES, tgt_lang="de")
    assert tried == [2, 2, 1, 4, 3, 3, 2]
    assert "--batch-size" in mlmt("translate", trained, "--batch-size", 0, code=2).err
    with pytest.raises(UserError, match="batch_size must be a whole number of at least 1; got -1"):
        pipeline(model=trained)("two", tgt_lang="de", batch_size=-1)


def test_ctranslate2_takes_the_batch_size(trained, mlmt, monkeypatch):
    import ctranslate2

    sizes = []

    class Noting(ctranslate2.Translator):
        def translate_batch(self, texts, **options):
            sizes.append(len(texts))
            return super().translate_batch(texts, **options)

    monkeypatch.setattr(ctranslate2, "Translator", Noting)
    options = ["--engine", "ctranslate2", "--beams", 1, "--batch-size", 2]
    mlmt("translate", trained, "--to", "de", *options, stdin="\n".join(LINES) + "\n")
    assert sizes == [2, 2, 1]
