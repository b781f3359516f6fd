import shutil

import pytest
from stand_ins import StandIn

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH"),
]

MARKUP = '😀 she is <b>a fool</b> <img src=x onerror="document.title=1"><script>x</script> &amp;'


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[only_here])
        yield browser.new_page(viewport={"width": 360, "height": 700})
        browser.close()


def submit(page, text):
    page.get_by_label("Text").fill(text)
    page.get_by_role("button").click()
    page.wait_for_selector("#result:visible, #error:visible")


def test_markup_stays_text_and_words_are_marked(page, url):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(url)
    submit(page, MARKUP)
    assert page.text_content("#words") == MARKUP
    assert page.locator("#words :not(mark)").count() == 0
    assert page.locator("#words .dropped, #words .needed").all_text_contents() == ["she"]
    assert "Predicted" in page.text_content("#decision")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not [each for each in complaints if "Content Security" in each]


def test_the_page_asks_for_the_token(page, served, forum_run):
    with served(forum_run / "model", EVENHAND_TOKEN="sesame") as server:
        page.goto(server.url)
        page.get_by_label("Token").fill("barley")
        submit(page, "hello")
        assert "token is missing or wrong" in page.text_content("#error")
        page.get_by_label("Token").fill("sesame")
        submit(page, "hello")
        assert page.is_visible("#result")


def test_a_page_of_another_site_cannot_have_a_text_scored(page, url):
    # A Blob has no type, so the browser posts it without asking the server first.
    post = """url => fetch(url, {
        method: "POST", mode: "no-cors", body: new Blob(['{"texts": ["a"]}'])
    })"""
    with StandIn() as elsewhere:
        page.goto(f"{elsewhere.url}/info")
        with page.expect_response(f"{url}/predict") as posted:
            page.evaluate(post, f"{url}/predict")
    assert posted.value.status == 403
