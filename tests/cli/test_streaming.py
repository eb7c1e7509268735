"""`mlmt translate` between two pipes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
@pytest.mark.parametrize("bad", [b"\xe9", b"two " * 1100], ids=["undecodable", "too long"])
def test_the_lines_before_a_bad_one_are_translated(bad, engine, trained, mlmt):
    done = mlmt("translate", trained, "--to", "de", "--engine", engine, stdin=b"two six\none four\n%b\n" % bad, code=2)
    assert done.out == "zwei sechs\neins vier\n"
    assert "line 3" in done.err


def test_a_line_is_answered_before_the_next_is_written(trained):
    command = [sys.executable, "-m", "hf_mlmt", "translate", trained, "--to", "de"]
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
    ):
        try:
            for line, answer in [(b"two six\n", b"zwei sechs\n"), (b"\n", b"\n"), (b"one four\n", b"eins vier\n")]:
                child.stdin.write(line)
                child.stdin.flush()
                assert pool.submit(child.stdout.readline).result(timeout=90) == answer
        finally:
            child.kill()
