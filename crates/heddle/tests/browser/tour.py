"""On the demo's cluster: every page draws what is going on."""

from playwright.sync_api import expect
from visit import assert_fits_a_phone, console, open_tab, section


def main() -> None:
    with console() as page:
        for tab, title, words in [
            ("Nodes", "Racks", "/rack-b"),
            ("Bandwidth", "By user", "alice"),
            ("Reservations", "Timeline", "month-end-close"),
            ("Queues", "Queues and their users", "carol"),
            ("Apps", "Applications", "import-vendors"),
            ("Overview", "Use by queue", "etl"),
            ("Overview", "Needs attention", "fails its health check"),
        ]:
            open_tab(page, tab)
            expect(section(page, title)).to_contain_text(words)
            assert_fits_a_phone(page)

        section(page, "Needs attention").get_by_role("link", name="import-vendors").click()
        expect(section(page, "Why it failed")).to_be_visible()
        section(page, "Containers").get_by_role("link", name="Logs").click()
        section(page, "Log").get_by_role("link", name="stderr").click()
        expect(section(page, "Log")).to_contain_text("this sample fails on purpose")

        page.get_by_role("button", name="Switch between light and dark").click()
        page.reload()
        expect(page.locator("html")).to_have_css("color-scheme", "dark")


if __name__ == "__main__":
    main()
