"""Opens the console of the cluster that HADOOP_CONF_DIR names, and fails on anything that the browser complains of."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from playwright.sync_api import Locator, Page, expect, sync_playwright

# Only a hang should take this long.
PATIENCE_MS = 90_000


def setting(key: str) -> str:
    site = ElementTree.parse(Path(os.environ["HADOOP_CONF_DIR"], "yarn-site.xml"))
    return site.findtext(f"property[name='{key}']/value", "")


@contextmanager
def console() -> Iterator[Page]:
    url = f"http://{setting('yarn.resourcemanager.webapp.address')}/"
    complaints: list[str] = []
    fetched: list[str] = []
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own background calls go nowhere.
        options = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=os.environ["HEDDLE_CHROMIUM"], args=options)
        page = browser.new_page(base_url=url)
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: fetched.append(request.url))
        try:
            assert "default-src 'none'" in page.goto("/").headers["content-security-policy"]
            yield page
        finally:
            assert not complaints, complaints
        assert all(address.startswith(url) for address in fetched), fetched
        browser.close()


def section(page: Page, title: str) -> Locator:
    return page.get_by_role("region", name=title, exact=True)


def open_tab(page: Page, title: str) -> None:
    page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def assert_fits_a_phone(page: Page) -> None:
    usual = page.viewport_size
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375, page.url
    page.set_viewport_size(usual)
