import re
from pathlib import Path

import pytest

from hf_mlmt.settings.loading import SECTIONS

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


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
