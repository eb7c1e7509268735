"""What the checkpoints that people start from have in them: gaps, normalisers, other prompts, licences and gates."""

import json
import re
import shutil

import huggingface_hub
import pytest
import torch
import transformers as tf
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, load_model
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.model.decoding.lengths import length_limit
from hf_mlmt.model.text.ids import decode_texts, encode_texts
from tests import families, toy
from tests.model.test_messy_text import like_t5
from tests.opus import write_opus


def corpus_of(pair, rows):
    return load_corpus(Dataset.from_list([dict(zip(pair.split(":"), row, strict=True)) for row in rows]), pair)


def round_trip(checkpoint, text):
    ids = encode_texts(checkpoint.tokenizer, checkpoint.config, [text], are_targets=True)
    return decode_texts(checkpoint.tokenizer, checkpoint.config, ids)[0]


def write_t5(folder, tokenizer):
    families._t5_like(tf.T5ForConditionalGeneration, tokenizer)[0].save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_joiners_and_symbols_of_the_targets_are_kept_also_after_saving(tmp_path):
    text = "می\u200cروم ½ m²"
    model, tokenizer = load_model(write_t5(tmp_path / "t5", like_t5()), corpus_of("en:fa", [("go", text), ("a", "ب")]))
    model.save_pretrained(tmp_path / "ours"), tokenizer.save_pretrained(tmp_path / "ours")
    again = load_model(tmp_path / "ours")
    assert round_trip(again, text) == text
    assert round_trip(again, "ﬁ…") == "fi..."


def test_byte_pieces_that_the_tokenizer_does_not_use_hide_no_loss(tmp_path):
    pieces = ["<pad>", "</s>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *families.LETTERS]
    mt5 = write_t5(tmp_path, tf.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0))
    assert round_trip(load_model(mt5, corpus_of("en:de", [("one", "eins ☃"), ("two", "zwei")])), "eins ☃") == "eins ☃"


def test_a_gap_in_the_vocabulary_gets_an_id_and_changes_no_cut(tmp_path):
    opus = write_opus(tmp_path / "opus")
    whole = tf.MarianTokenizer.from_pretrained(opus)
    gap = max(whole.spm_target.encode("sieben", out_type=str), key=len)
    pieces = json.loads((opus / "vocab.json").read_text())
    (opus / "vocab.json").write_text(
        json.dumps({"unused" if piece == gap else piece: n for piece, n in pieces.items()})
    )
    assert round_trip(load_model(opus), "sieben") != "sieben"
    mended = load_model(opus, corpus_of("en:de", [("seven", "sieben"), ("two", "zwei")]))
    assert round_trip(mended, "sieben") == "sieben"
    assert mended.tokenizer.spm_source.serialized_model_proto() == whole.spm_source.serialized_model_proto()


def test_a_trainer_drops_the_few_labels_that_a_vocabulary_cannot_write(tmp_path, caplog):
    families.write("t5", tmp_path / "t5")
    model, tokenizer = load_model(tmp_path / "t5")
    rows = [{"src_lang": "en", "tgt_lang": "de", "src": "one", "tgt": "eins zwei" + " ☃" * (n == 3)} for n in range(50)]
    args = MlmtTrainingArguments(tmp_path / "run", max_steps=1)
    plan = MlmtTrainer(
        model, args, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
    ).setup.batch_plan()
    labels = [bitext.example(row).target for bitext in plan.bitexts for row in range(len(bitext))]
    assert len(labels) == 49 and not any(tokenizer.unk_token_id in ids for ids in labels)
    assert "dropped 1 that the vocabulary cannot write" in caplog.text


def test_nllb_gets_plain_punctuation_in_its_sources_alone(tmp_path):
    families.write("nllb", tmp_path / "nllb")
    model, tokenizer = load_model(tmp_path / "nllb", corpus_of("en:de", [("“one” – it’s", "„eins“"), ("two", "zwei")]))
    typed, plain = encode_texts(tokenizer, model.config, ["“one” – it’s", '"one" - it\'s'])
    assert typed == plain and tokenizer.unk_token_id not in typed
    assert "„" in vocabulary_of(tokenizer) and "’" not in vocabulary_of(tokenizer)


def test_the_length_limit_has_room_for_a_script_that_takes_many_pieces(tmp_path):
    families.write("byt5", tmp_path / "byt5")
    english, tamil = "The meeting was postponed.", "கூட்டம் காலவரையின்றி ஒத்திவைக்கப்பட்டுள்ளது என்று அறிவிக்கப்பட்டது."
    assert length_limit(load_model(tmp_path / "byt5").config, len(english)) > len(tamil.encode())
    families.write("t5", tmp_path / "t5")
    data = corpus_of("en:de", [(f"one {'e' * n}", "eins zwei drei " * 12 + "e" * n) for n in range(1, 9)])
    model, tokenizer = load_model(tmp_path / "t5", data)
    args = MlmtTrainingArguments(tmp_path / "run", max_steps=1)
    example = (
        MlmtTrainer(model, args, train_dataset=data["train"], processing_class=tokenizer)
        .setup.batch_plan()
        .bitexts[0]
        .example(0)
    )
    assert 3 * len(example.source) + 20 < len(example.target) < length_limit(model.config, len(example.source))


@pytest.fixture
def madlad(tmp_path):
    """With its order of special tokens, its tags and bytes, and its two tables under the names that they have."""
    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        "<2de>",
        "<2zh_Hant>",
        "<2translate>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
    ]
    vocabulary = [(piece, 0.0) for piece in pieces] + [(letter, -1.0) for letter in families.LETTERS]
    folder = write_t5(tmp_path / "madlad", tf.T5Tokenizer(vocab=vocabulary, extra_ids=0, pad_token="<s>"))
    config = json.loads((folder / "config.json").read_text()) | {"pad_token_id": 1, "eos_token_id": 2}
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    (folder / "generation_config.json").unlink()
    weights = load_file(folder / "model.safetensors")
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_madlad_is_told_its_target_by_its_tag(madlad, corpus, mlmt, tmp_path):
    stock, tokenizer = tf.AutoModelForSeq2SeqLM.from_pretrained(madlad), tf.AutoTokenizer.from_pretrained(madlad)
    expected = stock.generate(**tokenizer("<2de> one two", return_tensors="pt"), num_beams=5, max_new_tokens=8)
    ours = load_model(madlad)
    assert ours.config.offered_targets() == ["de", "zh-hant"] and expected[0, 0] == 0
    found = ours.model.generate(**ours.tokenizer("one two", return_tensors="pt"), tgt_lang="de", max_new_tokens=8)
    assert found.tolist() == expected.tolist()
    settings = [f"training.init_from={madlad}", "training.max_steps=2", "training.eval_on_start=false"]
    mlmt("train", "--data", corpus, "--pairs", "en:de,en:nl", "--out", tmp_path / "run", *settings)
    mlmt("export", tmp_path / "run", "--to", "transformers", "--out", tmp_path / "back")
    for name in (madlad, tmp_path / "run", tmp_path / "back"):
        checkpoint = load_model(name)
        assert round_trip(checkpoint, "one ☃ two") == "one ☃ two"
        assert (
            checkpoint.config.marks("en", "de").source(encode_texts(*checkpoint[1:], checkpoint.config, ["one"])[0])
            == (tokenizer("<2de> one")["input_ids"])
        )


@pytest.mark.parametrize("sign", ["name", "code", "class"])
def test_small100_is_refused_by_name(sign, tmp_path):
    families.write("m2m100", folder := tmp_path / ("small100" if sign == "name" else "model"))
    if sign == "code":
        (folder / "tokenization_small100.py").write_text("raise SystemExit")
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings |= {"tokenizer_class": "SMALL100Tokenizer"} if sign == "class" else {}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match="is SMaLL-100, which is not supported"):
        load_model(folder)


@pytest.mark.parametrize("family", ["nllb", "mt5", "mbart50"])
def test_a_folder_without_its_pieces_is_refused(family, tmp_path):
    families.write(family, tmp_path / "stock")
    (tmp_path / "stock/tokenizer.json").unlink()
    with pytest.raises(ValueError, match="has no subwords"):
        load_model(tmp_path / "stock")


@pytest.mark.parametrize("trainers", [1, 2])
def test_lora_trains_and_saves_the_new_pieces_and_no_others(trainers, tmp_path):
    families.write("t5", tmp_path / "t5")
    data = corpus_of("en:el", [(f"one two {n}", f"ένα δύο {n}") for n in range(40)])
    model, tokenizer = load_model(tmp_path / "t5", data)
    before, first_new = model.get_input_embeddings().weight.detach().clone(), model.config.untrained_pieces[0]
    adapted = get_peft_model(model, LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules="all-linear"))
    for folder in ["earlier", "run"][-trainers:]:
        args = MlmtTrainingArguments(tmp_path / folder, max_steps=4, save_steps=2, weight_decay=0.1)
        MlmtTrainer(adapted, args, train_dataset=data["train"], processing_class=tokenizer).train()
    after = model.get_input_embeddings().weight
    assert torch.equal(after[:first_new], before[:first_new]) and (after != before)[first_new:].any(1).all()
    loaded = PeftModel.from_pretrained(load_model(tmp_path / "t5", data).model, tmp_path / "run").merge_and_unload()
    assert torch.equal(loaded.get_input_embeddings().weight, after)


@pytest.fixture
def published(hub, tmp_path):
    families.write("t5", tmp_path / "t5")
    files = {file.name: file.read_bytes() for file in (tmp_path / "t5").iterdir()}
    hub.repos["maker/model"] = files | {"README.md": b"---\nlicense: cc-by-nc-4.0\n---\n"}
    return "maker/model"


@pytest.mark.parametrize("first_use", [load_model, tf.AutoTokenizer.from_pretrained])
def test_the_parents_licence_is_not_lost_offline(first_use, published, hub, mlmt, tmp_path, monkeypatch):
    first_use(published), tf.AutoModelForSeq2SeqLM.from_pretrained(published)
    with monkeypatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        err = mlmt("import", published, "--out", tmp_path / "ours", "--languages", "en,de").err
    licence = "cc-by-nc-4.0" if first_use is load_model else "unknown"
    assert f"license: {licence}\n" in (tmp_path / "ours/README.md").read_text()
    assert ("cannot be read" in err) == (licence == "unknown")
    mlmt("push", tmp_path / "ours", "me/model")
    assert b"license: cc-by-nc-4.0\n" in hub.repos["me/model"]["README.md"]


def test_a_gated_a_private_and_an_offline_model_are_told_apart(published, hub, mlmt, monkeypatch):
    hub.gated.add(published)
    assert "is gated, and your token has no access" in mlmt("translate", published, code=2).err
    monkeypatch.delenv("HF_TOKEN")
    assert "is private and no token is set" in mlmt("translate", "maker/other", code=2).err
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE is set" in mlmt("translate", "maker/other", code=2).err


@pytest.mark.filterwarnings("ignore::UserWarning")  # pytest-xdist cannot pass on those of a checkpoint's own code
@pytest.mark.parametrize("family", ["marian-tagged", "m2m100", "nllb", "mbart", "t5"])
def test_the_examples_in_the_cards_run(family, corpus, mlmt, tmp_path, capsys):
    """The source is new to the model, and comes before the target that T5 has no prefix for from it."""
    families.write(family, tmp_path / "stock")
    data = shutil.copytree(corpus, tmp_path / "data")
    for file in data.glob("*.nl"):
        file.rename(file.with_suffix(".fur"))
    settings = [f"training.init_from={tmp_path / 'stock'}", "training.max_steps=1", "training.eval_on_start=false"]
    mlmt("train", "--data", data, "--pairs", "fur:ru,ru:de", "--out", tmp_path / "run", *settings)
    mlmt("export", tmp_path / "run", "--to", "transformers", "--language", "ru", "--out", tmp_path / "ru")
    mlmt("import", tmp_path / "stock", "--out", tmp_path / "imported")
    for folder in (tmp_path / "run", tmp_path / "ru", tmp_path / "imported"):
        examples = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
        assert examples or (family, folder.name) == ("t5", "imported")
        for example in examples:
            exec(example.replace("FOLDER_OR_HUB_ID", str(folder)), {})
            assert capsys.readouterr().out


def with_random_weights(config_folder, folder):
    shutil.copytree(config_folder, folder, copy_function=shutil.copyfile).chmod(0o755)
    config = tf.AutoConfig.from_pretrained(folder)
    config.update(toy.SHAPE | {"num_layers": 1, "num_decoder_layers": 1, "d_ff": 16})
    tf.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pair", "well_covered"),
    [
        ("opus-mt-tc-big-fr-en", "fr:en", "fr en"),
        ("opus-mt-tc-big-fr-en", "fr:ru", "fr"),
        ("opus-mt-tc-big-en-pt", "en:pt", "en pt"),
        ("opus-mt-en-mg", "en:el", "en"),
        ("m2m100_418M", "en:zh-cn", "en zh-cn"),
        ("byt5-small", "en:ta", "en ta"),
        ("google-t5/t5-small", "de:fa", "de"),
    ],
)
def test_a_real_tokenizer_loses_nothing_and_cuts_as_before(name, pair, well_covered, real_data, real_models, tmp_path):
    name = name if "/" in name else with_random_weights(real_models / name, tmp_path / "model")
    files = {language: real_data / f"ntrex/test.{language}" for language in pair.split(":")}
    corpus = load_corpus({"files": files, "split": "train"}, pair)
    before, after = load_model(name), load_model(name, corpus)
    for is_target, language in enumerate(pair.split(":")):
        lines = [row["tgt" if is_target else "src"] for split in ("train", "dev") for row in corpus[split]]
        old, new = (
            list(map(one.tokenizer.convert_ids_to_tokens, encode_texts(one.tokenizer, one.config, lines, is_target)))
            for one in (before, after)
        )
        assert not any("<unk>" in pieces for pieces in new)
        same = [a == b for a, b in zip(old, new, strict=True) if "<unk>" not in a]
        assert language not in well_covered.split() or sum(same) >= 0.99 * len(same)


@pytest.mark.slow
def test_trimming_goes_by_frequency_where_the_ids_are_in_alphabetical_order(real_data, real_models, mlmt, tmp_path):
    stock = with_random_weights(real_models / "opus-mt-tc-big-fr-en", tmp_path / "model")
    mlmt("import", stock, "--data", real_data / "multi30k", "--pairs", "fr:en", "--out", tmp_path / "small")
    before, after = load_model(stock), load_model(tmp_path / "small")
    assert after.config.vocab_size < 0.75 * before.config.vocab_size
    for text, is_target in [("Le gouvernement a voté 99 lois mardi.", False), ("Wednesday's vote was in 2019.", True)]:
        old, new = (
            one.tokenizer.convert_ids_to_tokens(encode_texts(one.tokenizer, one.config, [text], is_target)[0])
            for one in (before, after)
        )
        assert new == old
