import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from shutil import copytree, ignore_patterns

import pytest
from packaging.version import Version

ROOT = Path(__file__).parent.parent


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("hf_mlmt/**/__init__.py")}
    assert found - set(listed) == set()


@pytest.mark.parametrize("name", ["transformers", "datasets", "accelerate"])
def test_the_tests_run_on_the_oldest_versions_allowed(name):
    allowed = "\n".join(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    oldest = re.search(rf"^{name}>=([\d.]+)", allowed, re.MULTILINE)[1]
    assert Version(oldest) == Version(re.search(rf"{name}==(.+)", (ROOT / "constraints.txt").read_text())[1])


@pytest.mark.slow
def test_the_wheel_is_complete_and_runs_the_quickstart(tmp_path):
    source = copytree(
        ROOT, tmp_path / "source", ignore=ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    )
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        shipped = {name.removeprefix("hf_mlmt/") for name in wheel.namelist() if name.startswith("hf_mlmt/")}
    files = [*source.glob("hf_mlmt/**/*.*"), *source.glob("recipes/**/*.*"), source / "model_cards/template.md"]
    assert {file.relative_to(source).as_posix().removeprefix("hf_mlmt/") for file in files} <= shipped
    script = "import hf_mlmt.recipes as r, hf_mlmt.cli.main as m; print(r.__file__, m.__file__); m.main()"
    command = [sys.executable, "-c", script, "run", "quickstart", "training.max_steps=150", "data.pairs=en:de,en:nl"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[0].count(str(tmp_path / "site")) == 2
    assert "type: chrf" in (tmp_path / "runs/quickstart/README.md").read_text()
