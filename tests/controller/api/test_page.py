import asyncio
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from gpuwarden.kube import kinds
from gpuwarden_simulator.sandbox.workloads import toleration
from tests.controller.api import large_fleet

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
MARKUP = "<img src=x onerror=alert(1)><b>NaNs</b>"


@pytest.fixture(scope="module")
async def browser():
    program = shutil.which("chromium")
    assert program, "put chromium on PATH"
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        await browser.close()


@pytest.fixture
async def page(browser):
    """Fails its test if a script throws, or the page reaches for another host."""
    page, faults = await browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    await page.close()
    assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_an_operator_signs_in_previews_a_hold_watches_the_countdown_and_lifts_it(
    sandbox, node, api, page, admin_token
):
    await sandbox.run_pod("train", node, "gpu-2", tolerations=[toleration(600)])
    await page.goto(api.controller.url)
    for token, words in (
        ("wrong", "does not accept this token"),
        (admin_token, "4 GPUs on 1 node"),
    ):
        await page.get_by_label("Token").fill(token)
        await button(page, "Sign in").click()
        await expect(page.get_by_text(words)).to_be_visible()

    await page.get_by_label("node-1/gpu-2: healthy").click()
    await button(page, "Hold…").click()
    await page.get_by_label("Reason").fill(MARKUP + "\u202e")
    await button(page, "Preview").click()
    await expect(page.locator("#preview")).to_contain_text("default/train stays")
    await page.get_by_label("Evict: running work").check()
    await expect(button(page, "Confirm")).to_be_disabled()
    await button(page, "Preview").click()
    await expect(page.locator("#preview")).to_contain_text("default/train goes in")
    assert await sandbox.quarantine(node.uuid(2)) is None
    await button(page, "Evict 1 pod").click()

    await expect(page.get_by_label("node-1/gpu-2: evicting, manual-hold")).to_have_text("↓")
    await expect(page.locator("#budgets")).to_contain_text("1 of 2")
    countdown = page.locator("#trouble strong time")
    await expect(countdown).not_to_have_text(await countdown.inner_text())
    await expect(page.locator("#detail ol")).to_contain_text(MARKUP + "\\u202e")
    assert await page.locator("img").count() == 0

    await button(page, "Lift…").click()
    await button(page, "Lift hold").click()
    await expect(page.get_by_text("No GPU is out of service")).to_be_visible()
    assert await sandbox.workloads.running("train")


async def test_a_release_is_previewed_a_viewer_is_refused_and_an_outage_is_shown(
    sandbox, node, api, page, admin_token
):
    taint = {"key": "example.com/busy", "effect": "NoSchedule"}
    spec = {"deviceSelector": {"device": "gpu-3"}, "taint": taint}
    viewer, *_ = await asyncio.gather(
        sandbox.token("viewer", roles=["gpuwarden-viewer"]),
        sandbox.client.create(kinds.RULE, {"metadata": {"name": "theirs"}, "spec": spec}),
        node.report({0: ["memory-failed"]}),
    )
    await sandbox.until(lambda: sandbox.events("Escalated"), "the quarantine")

    for token, words in (
        (viewer, "lacks the release permission"),
        (admin_token, "acknowledges 1 fault"),
    ):
        await page.keyboard.press("Escape")
        await page.goto(f"{api.controller.url}/#token={token}")
        await expect(page).to_have_url(f"{api.controller.url}/")
        await page.locator("#trouble").get_by_text("node-1/gpu-0").click()
        await button(page, "Release…").click()
        await expect(page.locator("#preview")).to_contain_text(words)
    await expect(page.locator("#map")).to_contain_text("needs a card")
    await button(page, "Release").click()

    await expect(page.get_by_label("node-1/gpu-0: healthy")).to_be_visible()
    await expect(page.get_by_label("node-1/gpu-3: tainted by others")).to_have_text("T")
    await expect(page.locator("#rules")).to_contain_text("*/*/gpu-3")
    await api.controller.kill()
    await expect(page.get_by_role("alert")).to_contain_text("Not up to date")


async def test_of_40000_gpus_the_page_draws_only_a_screenful_with_trouble_first(
    sandbox, page, admin_token
):
    async with large_fleet.serving(sandbox.client, 5000) as (fleet, url):
        large_fleet.add_node(fleet, 4321, faulty={5})
        await page.goto(f"{url}/#token={admin_token}")
        nodes = page.locator("#map .node")

        await expect(page.get_by_text("40,000 GPUs on 5,000 nodes")).to_be_visible()
        await expect(nodes.first).to_contain_text("node-4321")
        assert await page.locator("*").count() < 3000
        await button(page, "Next").click()
        await expect(nodes.first).to_contain_text("node-0199")
        await page.get_by_label("Search").fill("GPU-00001387")
        await expect(nodes).to_have_text(["node-4999"])
        await page.get_by_label("Search").fill("")
        await page.locator("#legend").get_by_text("pending").click()
        await expect(nodes).to_have_text(["node-4321…"])
        await page.goto("about:blank")
