"""Take the README's picture: the first screen of an audit of the demo's log, which has no labels.

Run: python docs/build_picture.py. It needs Chromium on the PATH.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import evenhand
from evenhand.workflows.demo import UNLABELLED, run_demo

PICTURE = Path(__file__).resolve().with_name("first-screen.png")
_MARGIN = 24


def page() -> str:
    with TemporaryDirectory() as folder, chdir(folder):
        run_demo(Path("demo"))
        shutil.copy(Path("demo", UNLABELLED), "log.csv")
        result = evenhand.audit(data="log.csv", groups="community", scores="score", times="date")
        return result.to_html()


def photograph(html: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1280, "height": 800})
        tab.set_content(html)
        answer = tab.locator(".verdict").bounding_box()
        area = {
            "x": answer["x"] - _MARGIN,
            "y": 0,
            "width": answer["width"] + 2 * _MARGIN,
            "height": answer["y"] + answer["height"] + _MARGIN / 2,
        }
        tab.screenshot(path=PICTURE, clip=area)


if __name__ == "__main__":
    photograph(page())
