"""An export is read without torch and Transformers, and so with a config and a tokenizer of its own."""

import json
import subprocess
import sys
import tarfile
from inspect import get_annotations
from pathlib import Path

import pytest

from hf_mlmt import MlmtConfig
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.model.languages import LanguageSettings
from hf_mlmt.model.text.ids import decode_texts, encode_texts
from hf_mlmt.model.text.sides import source_side
from hf_mlmt.translation.exported_config import ExportedConfig
from hf_mlmt.translation.exported_tokenizer import exported_tokenizer
from tests import families, opus

TEXTS = [
    *families.SOURCES,
    *families.TARGETS,
    ">>deu<< one </s> <unk> <pad>",
    "  Ω € 東京 ½ ﬁ\u200c x ",
    "",
    "a ▁ b , c .",
]
STORED = Path(__file__).parents[1] / "stored"


def assert_same_tokenizer(checkpoint, folder, texts=TEXTS):
    config = checkpoint.config
    checkpoint.tokenizer.save_pretrained(folder)
    tokenizers = [checkpoint.tokenizer, exported_tokenizer(folder)]
    for are_targets in (False, True):
        expected, rows = (encode_texts(tokenizer, config, texts, are_targets) for tokenizer in tokenizers)
        assert rows == expected
        sides = tokenizers if are_targets else list(map(source_side, tokenizers))
        assert decode_texts(sides[1], config, rows) == decode_texts(sides[0], config, rows)
        assert sides[1].unk_token_id == sides[0].unk_token_id
    every_id = [list(range(start, min(start + 9, len(tokenizers[0])))) for start in range(0, len(tokenizers[0]), 9)]
    assert decode_texts(tokenizers[1], config, every_id) == decode_texts(tokenizers[0], config, every_id)


@pytest.mark.parametrize("family", [*families.NAMES, "opus", "ours"])
def test_its_tokenizer_gives_the_ids_and_the_text_that_transformers_does(family, trained, tmp_path):
    if family == "opus":
        opus.write_opus(tmp_path / "model", tags=["deu", "nld"])
    elif family != "ours":
        families.write(family, tmp_path / "model")
    assert_same_tokenizer(open_model(trained if family == "ours" else tmp_path / "model"), tmp_path / "export")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opus-mt-tc-big-en-pt", "opus-mt-en-mg", "m2m100_418M", "byt5-small", "t5-small"])
def test_so_do_the_real_tokenizers_on_real_text(name, real_data, real_models, tmp_path):
    from types import SimpleNamespace

    from transformers import AutoTokenizer

    folder = "google-t5/t5-small" if name == "t5-small" else real_models / name
    tokenizer = AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    config = MlmtConfig()
    if name.startswith("m2m"):
        tags = {code: tokenizer.get_lang_id(code) for code in tokenizer.lang_code_to_id}
        config = MlmtConfig(naming="first_token", vocab_size=128_112, language_tags=tags, eos_token_id=2)
    texts = [
        line for code in ("en", "pt", "fa", "ja") for line in (real_data / f"ntrex/test.{code}").read_text().split("\n")
    ]
    assert_same_tokenizer(SimpleNamespace(config=config, tokenizer=tokenizer), tmp_path, TEXTS + texts[::4])


def stored_exports():
    yield from (file.read_bytes() for file in STORED.rglob("export.json"))
    for archive in STORED.glob("*.tar.xz"):
        with tarfile.open(archive) as opened:
            yield from (opened.extractfile(entry).read() for entry in opened if entry.name.endswith("export.json"))


def test_its_config_has_the_values_of_the_models_in_every_format_version():
    configs = [json.loads(export)["config"] for export in stored_exports()]
    assert {config["format_version"] for config in configs} == {1, 2, 3}
    for fields in configs:
        exported = ExportedConfig(fields)
        whole = MlmtConfig.from_dict(dict(fields))
        for name in ["family", *get_annotations(LanguageSettings)]:
            assert (getattr(exported, name) or None) == (getattr(whole, name) or None), name


def imported_by(*arguments, stdin=""):
    """Run a command in a process of its own, and return its output and the packages that it has imported."""
    program = "import sys; from hf_mlmt.cli.main import run; run(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=True)
    return done.stdout, set(done.stderr.splitlines()[-1].split())


def test_translating_with_an_export_imports_no_large_library_and_protects_text(trained, mlmt, tmp_path):
    mlmt("export", trained, "--out", tmp_path / "export")
    (tmp_path / "terms.tsv").write_text("en\tde\nfour\tQuartett\n")
    options = [
        "--from",
        "en",
        "--to",
        "German",
        "--glossary",
        tmp_path / "terms.tsv",
        "--review",
        tmp_path / "review.tsv",
    ]
    text = "two <b>six</b> one {name}\nthree four\n"
    output, modules = imported_by("translate", tmp_path / "export", *options, stdin=text)
    assert output == mlmt("translate", trained, *options, stdin=text).out
    assert "<b>" in output and "{name}" in output and "Quartett" in output
    assert "ctranslate2" in modules and not modules & {"torch", "transformers", "datasets"}


def test_data_imports_no_torch(corpus):
    output, modules = imported_by("data", "--data", corpus, "--pairs", "en:de")
    assert "en:de" in output and not modules & {"torch", "transformers"}


def test_push_imports_nothing_of_training():
    script = "import sys, hf_mlmt.commands.push; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"datasets", "transformers.trainer", "hf_mlmt.training.recipes", "sacrebleu"}.isdisjoint(loaded)
