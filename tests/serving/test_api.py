import json
from urllib.error import HTTPError

import pytest
from libretranslatepy import LibreTranslateAPI

from benchmarks.common.documents import document_of
from hf_mlmt.serving import pairs
from tests.documents.readers import texts_in
from tests.serving.fake import PAIR, Model, running, translate, upload

GERMAN = "Der Zug fährt heute leider nicht, weil die Strecke gesperrt ist."
ENGLISH = "The train is not running today, because the line is closed."


def test_libretranslates_own_client_works(served):
    client = LibreTranslateAPI(served.url)
    assert client.translate("Grüße & 1+1", "en", "de") == "GRÜSSE & 1+1"
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de", "nl"]},
        {"code": "de", "name": "German", "targets": ["nl", "en"]},
        {"code": "nl", "name": "Dutch", "targets": []},
    ]
    assert [found["language"] for found in client.detect(GERMAN)] == ["de"]
    assert client.detect("Le train ne circule pas aujourd'hui, car la ligne est fermée.")[0]["language"] == "fr"
    with pytest.raises(HTTPError, match="400"):
        client.translate("one", "en", "es")


@pytest.mark.parametrize(
    "request_",
    [
        {"json": {"q": "schön", **PAIR, "format": None, "api_key": "", "secret": 1}},
        {"data": {"q": "schön", **PAIR, "format": "text", "alternatives": "0"}},
        {"params": {"q": "schön", **PAIR}},
        {"params": PAIR, "json": {"q": "schön"}},
        {"files": {"q": (None, "schön"), "source": (None, "EN"), "target": (None, "de-DE")}},
        {"content": "q=schön&source=en&target=de", "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"content": json.dumps({"q": "schön", **PAIR})},
    ],
)
def test_every_way_to_send_the_fields_gives_the_same_answer(served, request_):
    assert served.client.post("/translate", **request_).json() == {"translatedText": "SCHÖN"}


@pytest.mark.parametrize(
    ("q", "expected"),
    [("", ""), ([], []), (["one"], ["ONE"]), (["a", "", "b\nc"], ["A", "", "B\nC"]), ("a\r\n\n b\r", "A\r\n\n B\r")],
)
def test_an_answer_has_the_shape_and_the_lines_of_q(served, q, expected):
    assert translate(served, q).json() == {"translatedText": expected}


def test_a_repeated_q_is_a_list(served):
    assert served.client.post("/translate", data={"q": ["a", "b"], **PAIR}).json() == {"translatedText": ["A", "B"]}


def test_html_keeps_its_markup(served):
    fragments = ['<p class="note">Schön <b>and</b> 1 &lt; 2</p><script>var a;</script>', "plain", "<br>"]
    expected = ['<p class="note">SCHÖN <b>AND</b> 1 &lt; 2</p><script>var a;</script>', "PLAIN", "<br>"]
    assert translate(served, fragments, format="html").json() == {"translatedText": expected}


def test_alternatives_differ_from_the_translation(served):
    assert translate(served, "one", alternatives=3).json() == {"translatedText": "ONE", "alternatives": ["one"]}
    assert translate(served, ["one", "2"], alternatives=1).json()["alternatives"] == [["one"], []]


@pytest.mark.filterwarnings("ignore:endless")
def test_a_text_is_as_doubtful_as_its_worst_line(served):
    answer = translate(served, ["sure", "sure\nperhaps", "endless"], confidence=True).json()
    assert answer["confidence"] == [0.8, 0.2, 0.8]
    assert answer["doubtful"] == [False, True, True]
    assert [len(faults) for faults in answer["faults"]] == [0, 0, 1]


def test_a_text_in_the_target_language_stays_as_it_is(served):
    assert translate(served, "eins", source="de").json() == {"translatedText": "eins"}


@pytest.mark.parametrize(("text", "language"), [(GERMAN, "de"), (ENGLISH, "en")])
def test_an_automatic_source_is_detected_and_given_to_the_model(served, text, language):
    answer = translate(served, text, source="auto", target="nl").json()
    assert answer["detectedLanguage"]["language"] == language
    assert 50 < answer["detectedLanguage"]["confidence"] <= 100
    assert served.model.batches[0][0].source == language


def test_a_source_that_cannot_be_detected_is_never_guessed():
    # The detector does not know Shipibo, and this model must be told its source.
    with running(Model(["en", "shp"], ["en", "shp", "de"], naming="first_token")) as served:
        assert "a source that is not named" in translate(served, ENGLISH, source="auto").json()["error"]
        assert translate(served, "one", source="shp").json() == {"translatedText": "ONE"}


def test_a_pair_that_is_not_listed_is_refused():
    with running(Model(trained_pairs=["en:de", "en:nl", "de:en"])) as served:
        assert "from 'de' into 'nl'" in translate(served, "eins", source="de", target="nl").json()["error"]


def test_a_model_that_names_no_sources_takes_any_and_keeps_few_open(monkeypatch):
    monkeypatch.setattr(pairs, "MOST_OPEN_PAIRS", 2)
    with running(Model([], ["de"])) as served:
        assert served.client.get("/languages").json() == [{"code": "de", "name": "German", "targets": []}]
        assert served.client.post("/translate", data={"q": "one"}).json()["translatedText"] == "ONE"
        for source in ("fr", "it", "es", "fr"):
            assert translate(served, "one", source=source).json() == {"translatedText": "ONE"}
        assert len(served.api._service.pairs._open) == 2


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"json": PAIR}, "has no q"),
        ({"json": {"q": "one", "source": "en"}}, "has no target"),
        ({"json": {"q": {"a": 1}, **PAIR}}, "a string or a list of strings"),
        ({"json": {"q": ["a", None], **PAIR}}, "a string or a list of strings"),
        ({"json": {"q": "one", "source": "fr", "target": "de"}}, "from 'fr' into 'de'"),
        ({"json": {"q": "one", "target": "fr"}}, "cannot translate into 'fr'"),
        ({"json": {"q": "one", "source": "en", "target": "<b>"}}, "target is not valid"),
        ({"json": {"q": "one", **PAIR, "format": "pdf"}}, "'text' or 'html'"),
        ({"json": {"q": "one", **PAIR, "alternatives": -1}}, "alternatives is not valid"),
        ({"json": {"q": ["one", "two\nrefuse"], **PAIR}}, "q[1], line 2 is too long"),
        ({"json": ["one"]}, "should be an object"),
        ({"content": '{"q": '}, "not valid JSON"),
        ({"content": '{"q": "\\ud800"}'}, "not valid JSON"),
        ({"content": '{"q": ' + "[" * 5000}, "not valid JSON"),
        ({"content": "q=sch%F6n"}, "not in UTF-8"),
        ({"content": "q=a&" * 2000}, "1,000 fields"),
        ({"content": "nonsense", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, "multipart"),
    ],
)
def test_a_bad_request_is_told_its_fault(served, request_, message):
    response = served.client.post("/translate", **request_)
    assert response.status_code == 400
    assert message in response.json()["error"]
    assert "--" not in response.json()["error"]


def test_every_error_is_json(served):
    assert served.client.get("/translate").json() == {"error": "Method Not Allowed"}
    assert served.client.get("/nothing").json() == {"error": "Not Found"}


def test_what_clients_ask_when_they_connect(served):
    assert served.client.get("/health").json() == {"status": "ok"}
    settings = served.client.get("/frontend/settings").json()
    assert settings["language"]["target"] == {"code": "de", "name": "German"}
    assert ".html" in settings["supportedFilesFormat"]
    assert (settings["keyRequired"], settings["charLimit"]) == (False, 100_000)


def test_a_file_comes_back_as_a_download(served):
    url = upload(served, "C:\\Texte/schöne Seite.HTML", b"<p>one <i>two</i></p>").json()["translatedFileUrl"]
    assert url.startswith(f"{served.url}/download_file/")
    response = served.client.get(url)
    assert response.content == b"<p>ONE <i>TWO</i></p>"
    assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''sch%C3%B6ne%20Seite.de.HTML"
    assert response.headers["content-type"] == "application/octet-stream"
    token = url.split("/")[-2]
    assert served.client.get(url.replace(token, token[::-1])).status_code == 404


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.md", "a.po"])
def test_any_document_can_be_sent(served, name):
    url = upload(served, name, document_of(name, ["one two", "two one"])).json()["translatedFileUrl"]
    assert texts_in(name, served.client.get(url).content) == ["ONE TWO", "TWO ONE"]


def test_a_bad_file_is_told_its_fault(served):
    assert "tool.exe" in upload(served, "tool.exe", b"MZ").json()["error"]
    assert "page.html" in upload(served, "page.html", b"<p>refuse</p>").json()["error"]
    assert "has no file" in served.client.post("/translate_file", data=PAIR).json()["error"]
    assert "multipart" in served.client.post("/translate_file", data={"file": "a.html", **PAIR}).json()["error"]
