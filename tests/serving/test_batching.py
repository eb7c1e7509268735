import asyncio
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.serving.batching import Batcher
from tests.serving.fake import Model


def with_batcher(scenario):
    """Run a scenario, which gets a function that translates some texts, and return its result and the batches."""
    model = Model()

    async def run():
        with ThreadPoolExecutor(1) as thread:
            batcher = Batcher(thread)

            async def ask(texts, target="de"):
                segments = [Segment(text, target, Place("line", number)) for number, text in enumerate(texts, 1)]
                results = await batcher.translate(target, model.translate, segments)
                return [translations[0].text for translations in results]

            return await scenario(ask, model)

    return asyncio.run(run()), model.batches


def test_waiting_requests_share_a_batch_for_each_pair():
    async def scenario(ask, model):
        return await asyncio.gather(*(ask([f"line {number}"], ["de", "nl"][number % 2]) for number in range(32)))

    answers, batches = with_batcher(scenario)
    assert answers == [[f"LINE {number}"] for number in range(32)]
    assert [[segment.language for segment in batch] for batch in batches] == [["de"] * 16, ["nl"] * 16]


@given(st.lists(st.lists(st.sampled_from(["one", "two", "", "long " * 90, "refuse", "crash"]), max_size=4), max_size=9))
def test_a_bad_request_never_fails_another(requests):
    async def scenario(ask, model):
        return await asyncio.gather(*map(ask, requests), return_exceptions=True)

    answers, _ = with_batcher(scenario)
    for texts, answer in zip(requests, answers, strict=True):
        if "crash" in texts:
            assert isinstance(answer, RuntimeError | UserError)
        elif "refuse" in texts:
            assert str(answer) == f"line {texts.index('refuse') + 1} is too long."
        else:
            assert answer == [text.upper() for text in texts]


def test_a_small_request_waits_for_one_round_of_a_large_one():
    lines = [f"line {number} of a file" for number in range(3000)]

    async def scenario(ask, model):
        large = asyncio.create_task(ask(lines))
        await asyncio.sleep(0)
        small = await asyncio.gather(ask(["same pair"]), ask(["other pair"], "nl"))
        return small, await large

    (small, large), batches = with_batcher(scenario)
    assert small == [["SAME PAIR"], ["OTHER PAIR"]]
    assert large == [line.upper() for line in lines]
    first_texts = [segment.text for batch in batches[:3] for segment in batch]
    assert {"same pair", "other pair"} <= set(first_texts)
    assert len(first_texts) < 300
    assert len(batches) < 15  # The rounds have grown, since this model is fast.


def test_the_rest_of_a_cancelled_request_is_dropped():
    async def scenario(ask, model):
        model.may_go.clear()
        large = asyncio.create_task(ask(["a line of a file"] * 3000))
        while not model.batches:
            await asyncio.sleep(0.001)
        large.cancel()
        model.may_go.set()
        return await ask(["next"])

    answer, batches = with_batcher(scenario)
    assert answer == ["NEXT"]
    assert len(batches[0]) < 100
    assert [len(batch) for batch in batches[1:]] == [1]
