"""A student at the web page, in Chromium, from disk, with the network off."""

from contextlib import contextmanager

SECONDS = 1000


class AtThePage:
    def __init__(self, page):
        self.page = page

    @property
    def code(self):
        return self.save().read_text("utf-8")

    def write(self, code):
        self.page.focus(".cm-content")
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(code)

    def check(self, code=None):
        return self._run(code, "Control+Enter", "#report")

    def run_file(self, code=None):
        return self._run(code, "Shift+Control+Enter", "#output-panel")

    def _run(self, code, keys, panel):
        if code is not None:
            self.write(code)
        self.page.keyboard.press(keys)
        self.page.wait_for_selector(f"{panel}[aria-busy=false]")
        return " ".join(self.page.inner_text(panel).split())

    def save(self):
        with self.page.expect_download() as download:
            self.page.keyboard.press("Control+s")
        self.saved_as = download.value.suggested_filename
        return download.value.path()

    def open(self, name, content):
        with self.page.expect_file_chooser() as chooser:
            self.page.click("#open")
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})


@contextmanager
def visiting(browser, path, **options):
    """Fails if the page errs, opens an alert, or asks for any other file."""
    troubles = []
    with browser.new_context(offline=True, **options) as context:
        context.set_default_timeout(60 * SECONDS)
        page = context.new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda r: (
                r.is_navigation_request()
                or r.url.startswith(("data:", "blob:"))
                or troubles.append(r.url)
            ),
        )
        page.goto(path.as_uri())
        yield AtThePage(page)
    assert troubles == []
