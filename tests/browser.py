"""Chromium, and what a page must be like in it: accessible, whole, and with nothing overlapping."""

import os
import shutil
from contextlib import contextmanager
from functools import cache
from itertools import product

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_browser = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (CHROMIUM or os.environ.get("EVENHAND_REQUIRE_BROWSER")),
        reason="needs chromium on the PATH",
    ),
]

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
SMALL_PHONE = {"width": 360, "height": 700}
A4 = {"width": 688, "height": 1000}
"""The paper inside the page's margins, in CSS pixels."""
EVERY_VIEW = list(product((DESKTOP, PHONE), ("light", "dark")))
OPPOSITE_VIEWS = [(DESKTOP, "light"), (PHONE, "dark")]

# axe passes over what is folded away, but walking it takes most of the time on a large page.
_AXE_FAULTS = """async (runOnly) => {
    const folded = [...document.querySelectorAll("details:not([open]) > :not(summary)")];
    const parents = folded.map((each) => each.parentNode);
    folded.forEach((each) => each.remove());
    const options = { resultTypes: ["violations"], selectors: false, ...(runOnly && { runOnly }) };
    const { violations } = await axe.run(options);
    folded.forEach((each, at) => parents[at].append(each));
    return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 120)}`);
}"""
_RULES_OF_LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]

_LAYOUT_FAULTS = """() => {
    const faults = [], width = document.documentElement.clientWidth;
    const shown = (selector, root = document) =>
        [...root.querySelectorAll(selector)].filter((each) => each.checkVisibility());
    // The middle half of a line's height, since a font's box is taller than its letters.
    const overlap = (a, b) =>
        Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
        Math.abs(a.top + a.bottom - b.top - b.bottom) < (a.height + b.height) * 0.6;
    const pairs = (items, found) => items.forEach((a, at) =>
        items.slice(at + 1).forEach((b) => overlap(a.box, b.box) && found(a, b)));

    if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
    for (const box of shown(".scroller, figure")) {
        const inner = box.querySelector("table")?.getBoundingClientRect();
        if (inner && inner.right > box.getBoundingClientRect().right + 1)
            faults.push(`a table is clipped: ${box.innerText.slice(0, 60)}`);
    }
    for (const figure of shown("figure")) {
        const texts = [], walker = document.createTreeWalker(figure, NodeFilter.SHOW_TEXT);
        const range = document.createRange(), edges = figure.getBoundingClientRect();
        for (let node; (node = walker.nextNode()); ) {
            const name = node.data.trim();
            if (!name || getComputedStyle(node.parentElement).display === "none") continue;
            range.selectNodeContents(node);
            for (const box of range.getClientRects()) {
                texts.push({ name, box });
                if (box.left < edges.left - 2 || box.right > edges.right + 2)
                    faults.push(`text leaves its chart: ${name}`);
            }
        }
        pairs(texts, (a, b) => a.name !== b.name && faults.push(`overlap: ${a.name}, ${b.name}`));
        const named = shown(".marker path:has(title)", figure);
        const marks = named.map((m) => ({ name: m.textContent, box: m.getBoundingClientRect() }));
        pairs(marks, (a, b) => faults.push(`marks overlap: ${a.name}, ${b.name}`));
    }
    return faults;
}"""


@contextmanager
def chromium_page():
    from playwright.sync_api import sync_playwright

    assert CHROMIUM, "There is no chromium on the PATH."
    with sync_playwright() as playwright:
        only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        # Each script runs too briefly to repay an optimising compiler.
        options = [only_here, "--disable-gpu", "--js-flags=--no-opt --no-maglev"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=options)
        yield browser.new_page()
        browser.close()


def view(page, size, theme="light", media="screen"):
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=theme, media=media)


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")


@cache
def _axe():
    from axe_playwright_python.sync_playwright import Axe

    return Axe().axe_script


def axe_faults(page, rules=None):
    """By default, axe-core runs its rules for WCAG's levels A and AA, and its best practices."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe())
    return page.evaluate(_AXE_FAULTS, rules)


def axe_faults_in(page, views=EVERY_VIEW):
    """After the first view, only the rules whose outcome a theme or a size can change."""
    faults = []
    for at, (size, theme) in enumerate(views):
        view(page, size, theme)
        found = axe_faults(page, _RULES_OF_LOOKS if at else None)
        faults += [f"{size['width']}, {theme}: {fault}" for fault in found]
    return faults


def layout_faults(page):
    return page.evaluate(_LAYOUT_FAULTS)


def below_the_first_screen(page, *selectors):
    """Those of the selectors whose element is missing, hidden, or not whole in the window."""
    return page.evaluate(
        """(selectors) => selectors.filter((selector) => {
            const found = document.querySelector(selector);
            return !found?.checkVisibility() || found.getBoundingClientRect().bottom > innerHeight;
        })""",
        selectors,
    )
