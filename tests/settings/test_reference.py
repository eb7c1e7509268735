from pathlib import Path

from hf_mlmt.settings.reference import settings_pages

DOCS = Path(__file__).parents[2] / "docs"


def test_the_settings_pages_are_up_to_date():
    for name, page in settings_pages().items():
        assert (DOCS / name).read_text(encoding="utf-8") == page, "Run python -m hf_mlmt.settings.reference"
