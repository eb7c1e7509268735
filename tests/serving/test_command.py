import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest
from libretranslatepy import LibreTranslateAPI

from tests.serving.fake import PAIR


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_a_real_model_answers_as_the_command_does_and_stops_in_order(engine, trained, corpus, mlmt, tmp_path):
    lines = (corpus / "test.en").read_text().splitlines()
    expected = mlmt("translate", trained, "--to", "de", "--engine", engine, stdin="\n".join(lines)).out.splitlines()
    command = [sys.executable, "-m", "hf_mlmt", "serve", trained, "--port", "0", "--engine", engine]
    (tmp_path / "memory.tsv").write_text("en\tde\tnl\nGood night.\tGute Nacht.\tGoedenacht.\n")
    (tmp_path / "terms.tsv").write_text("en\tnl\nfour\tkwartet\n")
    command += ["--memory", tmp_path / "memory.tsv", "--glossary", tmp_path / "terms.tsv"]
    environment = os.environ | {"MLMT_API_KEY": "key"}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            started = next(line for line in server.stderr if line.startswith("Serving"))
            address = re.search(r"http://(127\.0\.0\.1:\d+)", started)
            client = LibreTranslateAPI(address[0], "key")
            assert {language["code"] for language in client.languages()} == {"en", "de", "nl", "ru"}
            approved = [client.translate("Good night.", "en", target) for target in ("nl", "de")]
            assert approved == ["Goedenacht.", "Gute Nacht."]
            assert "kwartet" in client.translate("three four", "en", "nl")
            with ThreadPoolExecutor(len(lines) + 1) as clients:
                too_long = clients.submit(client.translate, "one two " * 1000, "en", "de")
                assert list(clients.map(lambda line: client.translate(line, "English", "deu"), lines)) == expected
            with pytest.raises(HTTPError, match="400"):
                too_long.result()
            with pytest.raises(HTTPError, match="403"):
                LibreTranslateAPI(address[0]).translate("one", "en", "de")

            last = HTTPConnection(address[1])
            last.request("POST", "/translate", urlencode({"q": "\n".join(lines * 50), "api_key": "key", **PAIR}))
            client.languages()  # By now the server has read the long request.
            server.send_signal(signal.SIGTERM)
            answer = last.getresponse().read().decode()
            assert answer == '{"translatedText":"' + "\\n".join(expected * 50) + '"}'
            assert server.communicate(timeout=60) == ("", "")
            assert server.returncode == 0
        finally:
            server.kill()
