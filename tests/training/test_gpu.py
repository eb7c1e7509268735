"""The GPU path. Only the first test runs without a GPU."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import TrainerCallback

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, pipeline
from hf_mlmt.training.optimizer import build_optimizer
from tests.toy import random_batch, random_model, training_batch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("sharing", ["full", "key_query", "none"])
def test_a_step_reads_no_value_from_the_device(sharing):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails there."""
    model = random_model(sharing).to("meta").train()
    with pytest.raises((NotImplementedError, RuntimeError)):
        model(**{name: tensor.to("meta") for name, tensor in random_batch().items()}, loss_only=True)
    model(**model.packed_inputs(**training_batch())).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    model.requires_grad_(False)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):  # fused AdamW, which takes the rest, has no meta kernel
            module.weight.requires_grad_(True)
    optimizer = build_optimizer(model, "muon", True, 0.1, lr=0.01)
    optimizer.step()
    assert len(optimizer.state) == sum(weight.requires_grad for weight in model.parameters())


@needs_gpu
@pytest.mark.parametrize("bfloat16", [False, True])
def test_fused_attention_gives_the_cpus_loss_and_gradients(bfloat16):
    found = []
    for device in ("cpu", "cuda"):
        model = random_model("key_query").to(device)
        with (
            torch.autocast(device, torch.bfloat16, enabled=bfloat16 and device == "cuda"),
            sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]),
        ):
            loss = model(**model.packed_inputs(**training_batch())).loss
        loss.backward()
        found.append((loss.item(), torch.cat([weight.grad.flatten().cpu() for weight in model.parameters()])))
    assert found[1][0] == pytest.approx(found[0][0], rel=0.02 if bfloat16 else 1e-4)
    assert torch.cosine_similarity(found[0][1], found[1][1], dim=0) > (0.98 if bfloat16 else 0.9999)


@needs_gpu
def test_the_trainer_waits_for_the_gpu_only_to_report(corpus, tmp_path):
    class Strict(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            torch.cuda.set_sync_debug_mode("error" if 3 <= state.global_step < 8 else "default")

    data = load_corpus(corpus, "en:de,en:ru")
    tokenizer, args = data.train_tokenizer(400), MlmtTrainingArguments(tmp_path, max_steps=10, batch_tokens=100)
    model = random_model("key_query", vocab_size=len(tokenizer), language_tags={"de": 4, "ru": 5})
    trainer = MlmtTrainer(model, args, train_dataset=data["train"], processing_class=tokenizer, callbacks=[Strict()])
    try:
        assert trainer.train().global_step == 10
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (model.device.type, args.bf16) == ("cuda", torch.cuda.is_bf16_supported(including_emulation=False))


@needs_gpu
def test_the_gpu_translates(trained):
    found = pipeline(model=trained, device="cuda")(["two six one", "four"], tgt_lang=["de", "nl"])
    assert [result["translation_text"] for result in found] == ["zwei sechs eins", "vier"]
