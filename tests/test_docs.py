import random
import re
import shlex
from pathlib import Path

import pytest

from benchmarks import tables
from hf_mlmt.cli.commands import app
from hf_mlmt.settings.recipe import SECTIONS
from tests import families, toy
from tests.text_encoders.tiny import write_encoder

ROOT = Path(__file__).parent.parent
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in tables.pages()}
WORD_LIMIT = 2000
COMMIT_HASH = re.compile(r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}\b")
HISTORY = re.compile(
    r"\b(?:no longer|formerly|previously|used to be|today's|at commit|(?:is|are) now|until now"
    r"|(?:was|were) (?:added|raised)|earlier (?:default|version|commit|release)s?|issue \d+|20\d\d-\d\d-\d\d)\b",
    re.IGNORECASE,
)


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_the_python_examples_run(page, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/quickstart").symlink_to(trained)
    (tmp_path / "runs/tuned").symlink_to(trained)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), names)
    assert names.keys() & {"translator", "trainer", "scores"}


def test_every_setting_is_in_the_reference():
    keys = [key for section in SECTIONS.values() for key in section.model_fields]
    reference = "".join(text for page, text in PAGES.items() if page.startswith("docs/settings"))
    assert [key for key in keys if f"`{key}`" not in reference] == []


def test_every_command_is_in_the_reference():
    names = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert [name for name in names if f"`mlmt {name} " not in PAGES["docs/commands.md"]] == []


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    file = ROOT / page
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", file.read_text(encoding="utf-8")):
        target = file.parent / path if path else file
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_pages_that_the_code_names_exist():
    files = [*ROOT.glob("hf_mlmt/**/*.py"), *ROOT.glob("hf_mlmt/**/*.html"), *ROOT.glob("model_cards/*.md")]
    files += ROOT.glob("benchmarks/**/*.py")
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8"))}
    assert named and named <= PAGES.keys()


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_short(page):
    assert len(PAGES[page].split()) <= WORD_LIMIT


@pytest.mark.parametrize("page", PAGES)
def test_a_page_names_no_commit_and_tells_no_history(page):
    text = " ".join(PAGES[page].split())
    assert COMMIT_HASH.findall(text) == []
    assert HISTORY.findall(text) == []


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
    write_encoder("xlm-roberta", tmp_path / "FacebookAI/xlm-roberta-base")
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
        if words[0] in ("helpers", "train", "run", "add-language", "specialize", "shrink"):
            has_parent = words[0] in ("add-language", "specialize", "shrink") or any(
                "init_from" in word for word in words
            )
            words += tiny[-1:] if has_parent else tiny
        if words[:2] == ["run", "quickstart"]:
            words += ["data.source=my-corpus", "data.pairs=en:de,en:nl"]
        mlmt(*words, stdin="one two")
