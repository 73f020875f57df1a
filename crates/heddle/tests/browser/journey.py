"""On an empty cluster: finds an app that waits, reads why, follows its log, and kills it. Takes Heddle's path."""

import os
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Page, expect
from visit import assert_fits_a_phone, console, open_tab, section, setting

HOSTILE = "<img src=x onerror=alert(1)>\"'</a><script>alert(2)</script>" + "w" * 80
TASK = 'echo "$0"; until [ -e "$1" ]; do sleep 0.1; done; echo "a later line: żółć"; exec sleep 600'
CUE = Path("cue").absolute()


def see_empty_pages(page: Page) -> None:
    for title, words in [
        ("Queues", "default"),
        ("Apps", "No apps yet"),
        ("Nodes", "1 node in 1 rack"),
        ("Reservations", "No queue takes reservations"),
        ("Bandwidth", "No user has an app"),
        ("Overview", "No app is running"),
    ]:
        open_tab(page, title)
        expect(page.get_by_role("main")).to_contain_text(words)
        assert_fits_a_phone(page)


def start_app() -> subprocess.Popen[bytes]:
    """Its first task fills the cluster, so its second one waits."""
    size = ["--tasks=2", f"--memory={setting('yarn.scheduler.maximum-allocation-mb')}"]
    command = [sys.argv[1], "run", *size, f"--name={HOSTILE}", "--tag=<b>tag</b>", "sh", "-c", TASK, HOSTILE, str(CUE)]
    return subprocess.Popen(command, env={**os.environ, "HADOOP_USER_NAME": "ann"}, stdout=subprocess.PIPE)


def assert_only_text(page: Page) -> None:
    expect(page.get_by_role("main")).to_contain_text(HOSTILE)
    expect(page.locator("main img, main script")).to_have_count(0)
    assert_fits_a_phone(page)


def read_why_it_waits(page: Page) -> None:
    link = section(page, "Who is waiting, and why").get_by_role("link", name=HOSTILE)
    expect(link).to_be_visible()
    assert_only_text(page)
    link.click()
    expect(section(page, "Why it waits")).to_contain_text("there is no room on the 1 node")
    expect(page.get_by_role("heading", level=1)).to_contain_text(HOSTILE)
    expect(page.get_by_role("main")).to_contain_text("<b>tag</b>")
    assert "/#/apps/application_" in page.url


def follow_its_log(page: Page) -> None:
    section(page, "Containers").get_by_role("link", name="Logs").click()
    log = section(page, "Log").locator("pre")
    expect(log).to_have_text(HOSTILE)
    CUE.touch()
    expect(log).to_have_text(f"{HOSTILE}\na later line: żółć")
    assert_only_text(page)


def kill_it_by_keyboard(page: Page) -> None:
    page.get_by_role("button", name="Kill…").press("Enter")
    expect(page.get_by_label("Your user name")).to_be_focused()
    page.keyboard.type("ann\n")
    expect(section(page, "Why it was killed")).to_contain_text("ann")
    expect(page.get_by_role("button", name="Kill…")).to_have_count(0)


def search_by_keyboard(page: Page) -> None:
    page.keyboard.press("3")
    expect(section(page, "Applications")).to_contain_text("Killed")
    assert_only_text(page)
    page.keyboard.type("/no such & app")
    expect(section(page, "Applications")).to_contain_text("No app matches")
    page.get_by_role("searchbox").fill("<B>TAG")
    expect(section(page, "Applications").get_by_role("link", name=HOSTILE)).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_focused()


def main() -> None:
    with console() as page:
        see_empty_pages(page)
        app = start_app()
        try:
            assert app.stdout and app.stdout.readline().decode() == f"{HOSTILE}\n"
            read_why_it_waits(page)
            follow_its_log(page)
            kill_it_by_keyboard(page)
            assert app.wait(timeout=60) == 1
        finally:
            app.kill()
        search_by_keyboard(page)


if __name__ == "__main__":
    main()
