"""The search as a GPU runs it, with a check only every few steps: on a CPU, and on meta tensors."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import GenerationConfig, LogitsProcessorList, NoRepeatNGramLogitsProcessor

from hf_mlmt.model.decoding import search, stepping
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.sharing.packing import lay_out
from tests.toy import PLAN, ending_model, random_model, random_sources

READING_OPERATIONS = {"item", "is_nonzero", "_local_scalar_dense", "nonzero", "nonzero_numpy", "masked_select", "equal"}
READING_METHODS = {"tolist", "cpu", "numpy", "unique", "unique_consecutive"}


class Reads:
    """Notes after which steps the host reads a tensor, or learns a shape that depends on its values."""

    def __init__(self, monkeypatch):
        self.steps = 0
        self.after_steps = []
        advance = stepping.DecoderSteps.advance

        def counted(*arguments):
            self.steps += 1
            return advance(*arguments)

        monkeypatch.setattr(stepping.DecoderSteps, "advance", counted)

    def during(self, work):
        reads = self

        class Operations(TorchDispatchMode):
            def __torch_dispatch__(self, func, types, args=(), kwargs=None):
                name = func.overloadpacket.__name__
                indices = args[1] if name in ("index", "index_put_") else ()
                if name in READING_OPERATIONS or any(i is not None and i.dtype == torch.bool for i in indices):
                    reads.after_steps.append(reads.steps)
                return func(*args, **kwargs or {})

        class Methods(TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                if func.__name__ in READING_METHODS:
                    reads.after_steps.append(reads.steps)
                return func(*args, **kwargs or {})

        with Operations(), Methods():
            return work()


@pytest.mark.parametrize("steps_per_check", [1, search.GPU_STEPS_PER_CHECK])
def test_the_host_reads_only_in_a_check(steps_per_check, monkeypatch):
    monkeypatch.setattr(search, "CPU_STEPS_PER_CHECK", steps_per_check)
    model = random_model(plan=PLAN)
    model.decoder.output[0].bias.data[3] = -100  # so that each sentence is stopped at its own limit
    sources = [Source([4, *[9] * length, 3]) for length in (1, 3, 4)]
    settings = {"num_beams": 3, "no_repeat_ngram_size": 3, "bad_words_ids": [[9], [10, 11]], "min_length": 2}
    reads = Reads(monkeypatch)
    found = reads.during(lambda: decode(model, sources, **settings))
    assert [len(hypotheses[0].ids) for hypotheses in found] == [29, 35, 38]
    assert reads.steps == 38
    # The reads after step 0 prepare the batch.
    assert sorted(set(reads.after_steps)) == [*range(0, 38, steps_per_check), 38]
    assert max(reads.after_steps.count(step) for step in range(1, 39)) <= 9


@pytest.mark.parametrize("changes", [{"plan": PLAN}, {"positions": "relative"}, {"positions": "learned"}])
def test_the_steps_before_a_check_run_on_tensors_without_values(changes, monkeypatch):
    class Check(Exception):
        pass

    def stop(unread, *_):
        raise Check([endings.scores.dtype for endings in unread])

    monkeypatch.setattr(search, "_read_hypotheses", stop)
    monkeypatch.setattr(stepping, "lay_out", lambda shape, *_: lay_out(shape, None, None))  # it reads once for a batch
    model = random_model(**changes).to("meta", torch.bfloat16)
    mask = torch.ones(2, 7, dtype=torch.long, device="meta")
    encoded = torch.empty(2, 7, 32, dtype=torch.bfloat16, device="meta")
    processors = LogitsProcessorList([NoRepeatNGramLogitsProcessor(2)])
    settings = GenerationConfig(num_beams=3, max_length=20, length_penalty=1.0)
    beam_search = search.BeamSearch(group=1, limits=[2, 19])
    with pytest.raises(Check) as check, torch.inference_mode():
        beam_search(model, mask.new_ones(6, 1), processors, settings, attention_mask=mask, encoder_outputs=[encoded])
    assert check.value.args[0] == [torch.float32] * search.GPU_STEPS_PER_CHECK


@pytest.mark.parametrize("steps_per_check", [search.GPU_STEPS_PER_CHECK, 100])
@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        ({}, {"num_beams": 1}),
        ({}, {"num_beams": 4, "length_penalty": 2.0}),
        ({}, {"num_beams": 4, "early_stopping": True, "max_length": 10}),
        ({"plan": PLAN, "positions": "relative"}, {"num_beams": 3, "no_repeat_ngram_size": 2}),
        ({"max_position_embeddings": 14}, {"num_beams": 2}),
    ],
)
def test_rare_checks_give_the_hypotheses_of_a_check_in_every_step(changes, settings, steps_per_check, monkeypatch):
    model = ending_model(**changes)
    for bias in model.output_biases():
        bias.data[3] += 1  # so that most searches end long before their limit
    expected = [hypothesis for found in decode(model, random_sources(), **settings) for hypothesis in found]
    monkeypatch.setattr(search, "CPU_STEPS_PER_CHECK", steps_per_check)
    rarely = [hypothesis for found in decode(model, random_sources(), **settings) for hypothesis in found]
    assert len({len(hypothesis.ids) for hypothesis in expected}) > 1
    assert rarely == [hypothesis._replace(score=pytest.approx(hypothesis.score, abs=1e-4)) for hypothesis in expected]
