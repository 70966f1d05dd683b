"""Using the page as a person does."""

from playwright.sync_api import expect

SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"

expect.set_options(timeout=20_000)


def lines(page):
    return page.locator(".lines > div").evaluate_all(
        "nodes => nodes.map(node => [Number(node.dataset.line), node.textContent])"
    )


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def paste(page, text):
    page.get_by_label("Artifact id or ref").fill(text)
    page.keyboard.press("Enter")


def top_line(page):
    return page.locator(".lines").evaluate(
        "view => Number([...view.children].find(row =>"
        " row.getBoundingClientRect().top > view.getBoundingClientRect().top - 2).dataset.line)"
    )
