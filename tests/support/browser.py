"""The system's Chromium, driven by Playwright. Import `browser` into a conftest.py:

async def test_it(browser):
    page = await browser.new_page(color_scheme="dark")  # Each page has cookies of its own.
"""

import pytest
from playwright.async_api import async_playwright, expect

LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"

# The default of five seconds is too short for a busy machine.
expect.set_options(timeout=30_000)


@pytest.fixture
async def browser(need, slow):
    path = need("chromium", "chromium-browser", "google-chrome", install="apt-get install chromium")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=path, args=[LOOPBACK_ONLY])
        yield launched
        await launched.close()
