"""No command overwrites what it did not write, nor enters a folder that another holds."""

import pytest
from filelock import FileLock

from tests.opus import write_opus

THEIRS = ["config.json", "README.md", "request.json", "scores.json", "analysis.json", "study.json", "export.json"]


@pytest.fixture(scope="module")
def commands(trained, corpus, tmp_path_factory):
    data = ["--data", corpus, "--pairs", "en:de"]
    write_opus(marian := tmp_path_factory.mktemp("marian") / "opus", ["deu"])
    return {
        "train": ["train", *data, "--out"],
        "run": ["run", "quickstart", f"data.source={corpus}", "--out"],
        "study": ["run", "sample/sharing", f"data.source={corpus}", "--out"],
        "evaluate": ["evaluate", trained, *data, "--output"],
        "analyze": ["analyze", trained, *data, "--out"],
        "specialize": ["specialize", trained, "--out"],
        "add-language": ["add-language", trained, "--language", "fr", "--like", "de", *data, "--out"],
        "export": ["export", trained, "--out"],
        "import": ["import", marian, "--out"],
    }


@pytest.mark.parametrize(
    "name", ["train", "run", "study", "evaluate", "analyze", "specialize", "add-language", "export", "import"]
)
def test_a_folder_that_is_busy_or_someone_elses_is_refused(name, commands, mlmt, tmp_path):
    with FileLock(tmp_path / ".mlmt-lock"):
        assert "in use" in mlmt(*commands[name], tmp_path, code=2).err
    for file in THEIRS:
        (tmp_path / file).write_text('{"mine": 1}')
    assert "did not write" in mlmt(*commands[name], tmp_path, code=2).err
    left = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert left == dict.fromkeys(THEIRS, '{"mine": 1}')
