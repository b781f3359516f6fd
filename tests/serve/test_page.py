import browser
import pytest
from stand_ins import StandIn

pytestmark = browser.needs_browser

MARKUP = '😀 she is <b>a fool</b> <img src=x onerror="document.title=1"><script>x</script> &amp;'
MODEL = """
WORTH = {"fool": 0.5, "白痴": 0.5, "غبي": 0.5, "🖕🏽": 0.5, "kind": -0.1, "प्रिय": -0.1}

def score(texts):
    return [0.3 + sum(worth for word, worth in WORTH.items() if word in text) for text in texts]
"""


@pytest.fixture(scope="module")
def page():
    with browser.chromium_page() as page:
        yield page


@pytest.fixture(scope="module")
def url(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "worth.py").write_text(MODEL, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with served("python:worth:score", EVENHAND_TOKEN="sesame") as server:
            patch.undo()
            yield server.url


def submit(page, text, token="sesame"):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Text").fill(text)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#result:visible, #error:visible")


def marks(page, kind):
    return page.locator(f"#words .{kind}").all_text_contents()


def test_markup_stays_text_and_the_page_is_accessible(page, url):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(url)
    submit(page, f"{MARKUP} kind")
    assert page.text_content("#words") == f"{MARKUP} kind"
    assert page.locator("#words :not(mark)").count() == 0
    assert marks(page, "identity") == ["she"]
    assert not [each for each in complaints if "Content Security" in each]
    assert browser.axe_faults_in(page) == []
    browser.view(page, browser.SMALL_PHONE)
    assert browser.layout_faults(page) == []
    signs = "(marks) => marks.map((each) => getComputedStyle(each, '::after').content[2])"
    assert page.locator("#words :is(.for, .against)").evaluate_all(signs) == ["▲", "▼"]


def test_words_for_and_against_flagging_are_marked_in_any_script(page, url):
    page.goto(url)
    for text, *expected in [
        ("𠮷 你真是白痴", "Flagged", ["白痴"], []),
        ("أنت غبي جدا", "Flagged", ["غبي"], []),
        ("मेरे प्रिय मित्र", "Not flagged", [], ["प्रिय"]),
        ("😀 🖕🏽 kind", "Flagged", ["🖕🏽"], ["kind"]),
    ]:
        submit(page, text)
        found = [page.text_content("#decision"), marks(page, "for"), marks(page, "against")]
        assert (page.text_content("#words"), found) == (text, expected)


def test_the_page_says_when_the_token_is_wrong(page, url):
    page.goto(url)
    submit(page, "hello", token="barley")
    assert "token is missing or wrong" in page.text_content("#error")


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
