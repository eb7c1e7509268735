import random
import re
import shlex
from pathlib import Path

import pytest

from hf_mlmt.cli.commands import app
from hf_mlmt.settings.recipe import SECTIONS
from tests import families, toy

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_the_python_examples_run(page, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/quickstart").symlink_to(trained)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), names)
    assert names.keys() & {"translator", "trainer", "scores"}


def test_every_setting_is_in_the_reference():
    keys = [key for section in SECTIONS.values() for key in section.model_fields]
    assert [key for key in keys if f"`{key}`" not in PAGES["settings.md"]] == []


def test_every_command_is_in_the_reference():
    names = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert [name for name in names if f"`mlmt {name} " not in PAGES["reference.md"]] == []


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", text):
            target = (ROOT if (ROOT / name).exists() else ROOT / "docs") / (path or name)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else []
            assert target.exists(), (name, path)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles], anchor


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```sh" in text))
def test_the_commands_run(page, mlmt, hub, tmp_path, monkeypatch):
    """As they are written, but on one toy corpus, and with a tiny model and two steps."""
    monkeypatch.chdir(tmp_path)
    (corpus := tmp_path / "my-corpus").mkdir()
    rows = [random.Random(row).sample(toy.WORDS["en"], 2 if row < 40 else 3) for row in range(44)]
    for language in ("en", "de", "nl", "gl", "pt", "es", "it", "ja"):
        for split, own in {"train": rows[:40], "dev": rows[40:42], "test": rows[42:]}.items():
            (corpus / f"{split}.{language}").write_text("".join(f"{' '.join(row)}\n" for row in own))
    families.write("t5", tmp_path / "google-t5/t5-small")
    tiny = [*toy.SETTINGS, "training.max_steps=2"]
    text = "\n".join(re.findall(r"```sh\n(.*?)```", PAGES[page], re.DOTALL))
    if "runs/quickstart" in text and "mlmt run quickstart" not in text:
        mlmt("train", "--data", corpus, "--pairs", "en:de,en:nl", "--out", "runs/quickstart", *tiny)
    text = re.sub(r"--data (ted|phrasebook|SAMPLE)", "--data my-corpus", text.replace("\\\n", " "))
    text = re.sub(r"training.minutes=\d+| [<>] \S+", "", text)
    commands = [shlex.split(found, comments=True) for found in re.findall(r"(?m)(?:^|\| )mlmt (.*)", text)]
    assert commands
    for words in commands:
        if "runs/quickstart" in words and "--pairs" in words:
            words[words.index("--pairs") + 1] = "en:de,en:nl"
        if words[0] in ("helpers", "train", "run", "add-language", "specialize"):
            has_parent = words[0] in ("add-language", "specialize") or any("init_from" in word for word in words)
            words += tiny[-1:] if has_parent else tiny
        if words[:2] == ["run", "quickstart"]:
            words += ["data.source=my-corpus", "data.pairs=en:de,en:nl"]
        mlmt(*words, stdin="one two")
