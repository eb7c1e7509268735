import asyncio
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest
from libretranslatepy import LibreTranslateAPI

from hf_mlmt.errors import UserError
from hf_mlmt.serving.access import check_host
from hf_mlmt.serving.downloads import SMALLEST_SIZE, Download, Downloads
from hf_mlmt.serving.limits import MIB, Limits
from hf_mlmt.serving.server import without_warnings
from tests.serving.fake import PAIR, running, send_raw, status_of, translate, upload, wait_until

KEY = "schlüssel-0123456789"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
@pytest.mark.parametrize("key", [None, "short"])
def test_another_host_needs_a_good_key(host, key):
    with pytest.raises(UserError, match="needs an API key"):
        check_host(host, key)
    check_host(host, KEY)


def test_the_command_refuses_before_it_opens_the_model(mlmt, served, tmp_path, monkeypatch):
    monkeypatch.setenv("MLMT_API_KEY", " ")
    assert "MLMT_API_KEY" in mlmt("serve", "no-model", "--host", "192.0.2.1", code=2).err
    (tmp_path / "key").write_text("\n")
    assert "one line" in mlmt("serve", "no-model", "--api-key-file", tmp_path / "key", code=2).err
    assert f"port {served.port}" in mlmt("serve", "no-model", "--port", served.port, code=2).err


def test_with_a_key_all_work_needs_it_and_any_page_may_ask():
    with running(key=KEY) as served:
        for fields in ({}, {"api_key": KEY[:-1]}, {"api_key": [KEY]}, {"api_key": True}):
            assert translate(served, "one", **fields).status_code == 403
        assert upload(served, "page.html", b"one").status_code == 403
        assert served.client.post("/detect", data={"q": "one"}).status_code == 403
        assert served.model.batches == []

        assert LibreTranslateAPI(served.url, KEY).translate("one", "en", "de") == "ONE"
        assert upload(served, "page.html", b"one", api_key=KEY).status_code == 200
        headers = {"Host": "mt.example", "Origin": "https://tool.example"}
        response = served.client.post("/translate", json={"q": "one", "api_key": KEY, **PAIR}, headers=headers)
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, "*")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:5000", "Origin": "http://localhost:5000"}, 200),
        ({"Host": "[::1]:5000"}, 200),
        ({"Origin": "moz-extension://1234"}, 200),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:5000", "Origin": "http://localhost:8000"}, 403),
        ({"Host": "site.example:5000", "Origin": "http://site.example:5000"}, 403),
        ({"Host": "localhost.site.example"}, 403),
    ],
)
def test_without_a_key_other_sites_are_refused(served, headers, status):
    response = served.client.post("/translate", data={"q": "one", **PAIR}, headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
    assert served.client.get("/languages", headers=headers).status_code == status


def test_what_is_too_large_is_refused_before_the_model(served):
    assert status_of(send_raw(served, f"Content-Length: {10**12}")) == 413
    chunk = b"10000\r\n" + b"a" * 0x10000 + b"\r\n"
    assert status_of(send_raw(served, "Transfer-Encoding: chunked", chunk * 17)) == 413
    with pytest.raises(HTTPError, match="413"):  # This client reads nothing until it has sent all.
        LibreTranslateAPI(served.url).translate("a" * 20 * MIB, "en", "de")
    assert "100,001 characters" in translate(served, "a\n" * 50_000 + "a").json()["error"]
    assert translate(served, [""] * 100_001).status_code == 413
    assert "q, line 2 has 20,001" in translate(served, "\n" + "a" * 20_001).json()["error"]
    assert upload(served, "page.html", b"a" * 10 * MIB).status_code == 413
    assert served.model.batches == []


def test_a_slow_body_and_a_long_file_give_their_places_back():
    with running(requests=1, files=1, body_seconds=0.2, file_characters=10) as served:
        assert status_of(send_raw(served, "Content-Length: 100", b"q=one")) == 408
        assert upload(served, "page.html", b"<p>more than ten</p>").status_code == 413
        assert served.api.is_idle()


def test_a_full_server_says_so_at_once_and_drops_a_client_that_has_gone():
    with running(requests=2, files=1) as served, ThreadPoolExecutor() as clients:
        translate(served, "opens the pair")
        served.model.may_go.clear()
        file = clients.submit(upload, served, "page.html", b"one")
        wait_until(lambda: len(served.model.batches) == 2)
        staying = clients.submit(translate, served, "stays")
        body = json.dumps({"q": "leaves", **PAIR}).encode()
        with send_raw(served, f"Content-Length: {len(body)}", body):
            wait_until(lambda: len(served.api._service._batcher._jobs) == 3)
            for response in (translate(served, "one"), upload(served, "page.html", b"one")):
                assert (response.status_code, response.headers["retry-after"]) == (429, "1")
            assert served.client.get("/health").status_code == 200
        wait_until(lambda: served.client.post("/translate").status_code == 400)
        served.model.may_go.set()
        assert staying.result().json() == {"translatedText": "STAYS"}
        assert file.result().status_code == 200
        assert [segment.text for segment in served.model.batches[-1]] == ["stays"]


def test_a_stopping_server_finishes_its_requests_and_hands_out_their_files():
    with running() as served, ThreadPoolExecutor() as clients:
        served.model.may_go.clear()
        file = clients.submit(upload, served, "page.html", b"<p>one</p>")
        wait_until(lambda: served.model.batches)
        served.server.should_exit = True
        wait_until(lambda: served.client.get("/health").status_code == 503)
        assert translate(served, "late").status_code == 503
        served.model.may_go.set()
        url = file.result().json()["translatedFileUrl"]
        assert not served.api.is_idle()
        assert served.client.get(url).content == b"<p>ONE</p>"
        served.thread.join(30)
        assert not served.thread.is_alive()


def test_no_text_is_logged_or_warned_of(served, caplog, recwarn):
    caplog.set_level(logging.DEBUG)
    secret = "-".join(["merger", "plan"])
    with without_warnings():
        for word, status in {"endless": 200, "refuse": 400, "crash": 500}.items():
            response = served.client.post("/translate", params={"q": f"{word} {secret}", **PAIR})
            assert response.status_code == status
    assert response.json() == {"error": "The server failed with RuntimeError."}
    assert "RuntimeError" in caplog.text
    assert secret not in caplog.text
    assert not recwarn.list


def test_downloads_are_bounded_and_expire():
    async def scenario():
        downloads = Downloads(Limits(download_bytes=3 * SMALLEST_SIZE, download_seconds=0.01))
        tokens = [downloads.add(Download(name, b"")) for name in "abc"]
        downloads.fetch(tokens[2])
        tokens += [downloads.add(Download(name, b"")) for name in "de"]
        assert [bool(downloads.fetch(token)) for token in tokens] == [False, True, False, True, True]
        await asyncio.sleep(0.02)
        assert not any(map(downloads.fetch, tokens))

    asyncio.run(scenario())
