import pytest
from playwright.sync_api import expect

from tests.plots import browser_page
from tests.serving.fake import running

MARKUP = '<img src="x" onerror="document.title = 1"> <script>document.title = 2</script> <b>bold</b> &amp;'


@pytest.mark.filterwarnings("ignore:endless")
def test_the_page_in_a_browser():
    with running(key="key") as served, browser_page() as page:
        page.context.set_offline(False)
        requested = []
        errors = []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(served.url)
        expect(page.locator("#target option")).to_have_text(["Dutch", "German"])
        page.locator("#source").select_option("de")
        expect(page.locator("#target option")).to_have_text(["Dutch", "English"])

        page.locator("#text").fill(f"{MARKUP}\n\nperhaps\nendless")
        page.locator("#translate").click()
        expect(page.locator("#status")).to_contain_text("API key")
        page.locator("#key").fill("key")
        page.locator("#text").press("Control+Enter")
        expect(page.locator("#status")).to_have_text("2 lines are marked as doubtful.")
        expected = [MARKUP.replace("bold", "BOLD").replace("&amp;", "&AMP;"), "", "PERHAPS", "ENDLESS"]
        assert page.locator("#translation *").all_text_contents() == expected
        assert page.locator(".doubtful").all_text_contents() == ["PERHAPS", "ENDLESS"]
        assert "length limit" in page.locator(".doubtful").last.get_attribute("data-note")

        file = {"name": "<i>page.html", "mimeType": "text/html", "buffer": b"<p>one</p>"}
        page.locator("#file").set_input_files(file)
        with page.expect_download() as download:
            page.get_by_text("Download the translation of <i>page.html").click()
        assert download.value.path().read_bytes() == b"<p>ONE</p>"

        assert page.title() == "Translate"
        assert errors == []
        assert all(url.startswith(f"{served.url}/") for url in requested)
