"""What browser tests need: the system's browsers, first steps, and a proxy that strips a prefix."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)

KEY = "open-sesame"
LABELS = ("<img src=x>", "it's <i>no</i>")
PHONE = {"width": 390, "height": 740}

only_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True, scope="session")
"""For what no browser does differently, and what Playwright cannot do to a stock Firefox."""


@contextmanager
def launched(name):
    """Chromium or Firefox from PATH. A stock Firefox is driven over WebDriver BiDi."""
    path = shutil.which(name) or shutil.which(f"{name}-browser") or shutil.which(f"{name}-esr")
    assert path, f"browser tests need {name} on PATH"
    clipboard = {"dom.events.testing.asyncClipboard": True}
    options = (
        {"channel": "moz-firefox", "firefox_user_prefs": clipboard} if name == "firefox" else {}
    )
    with (
        sync_playwright() as playwright,
        playwright[name].launch(executable_path=path, **options) as browser,
    ):
        yield browser


def visit(page, url, key=None, shown="#prediction"):
    page.goto(url)
    if key:
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    expect(page.locator(shown)).to_be_visible()


def touch(page, slider, share, across=0, down=0):
    """Put a finger at this share of its width, move that by these pixels, and lift it."""
    box, screen = slider.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + share * box["width"], box["y"] + box["height"] / 2
    moves = 8 if across or down else 0
    for step, kind in enumerate(["touchStart", *["touchMove"] * moves]):
        points = [{"x": x + across * step / 8, "y": y + down * step / 8}]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def copied(page, language):
    page.get_by_label(language, exact=True).check()
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def overflows(page):
    return page.locator("html").evaluate("(html) => html.scrollWidth > html.clientWidth")


def overlapping_labels(page):
    """The pairs of texts in any plot that cover one another, and those that leave their figure."""
    return page.evaluate("""() => [...document.querySelectorAll("svg")].flatMap((plot) => {
        const frame = plot.closest("figure, section").getBoundingClientRect();
        const texts = [...plot.querySelectorAll("text")].map(
            (text) => [text.textContent, text.getBoundingClientRect()]);
        const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
        const cover = (a, b) =>
            shared(a, b, "left", "right") > 2 && shared(a, b, "top", "bottom") > 2;
        return texts.flatMap(([text, box], at) => [
            ...texts.slice(0, at).filter((it) => cover(box, it[1])).map((it) => [text, it[0]]),
            ...(shared(box, frame, "left", "right") < box.width - 3 ? [[text]] : []),
        ]);
    })""")


@contextmanager
def prefix_proxy(server, prefix):
    """Gives the URL under which the server's root now lies. It answers 502 while that is down."""

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            answer = httpx.Response(404)
            if self.path.startswith(prefix):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                path = self.path.removeprefix(prefix) or "/"
                headers = self.headers.items()
                try:
                    answer = http.request(self.command, path, headers=headers, content=body)
                except httpx.TransportError:
                    answer = httpx.Response(502, html="<h1>Bad gateway</h1>")
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST = forward

    http = httpx.Client(base_url=server.url, timeout=60, trust_env=False)
    with http, ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}"
        finally:
            proxy.shutdown()
