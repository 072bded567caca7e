"""The HTML report, in a real browser."""

from playwright.sync_api import expect, sync_playwright

from tests.rig import tools
from tests.rig.snapshots import node, workload

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\">@STYLE@"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"]


def test_a_fleet_of_5000_can_be_filtered_and_drilled_into(stored, write):
    nodes = [node(f"gpu-{n:04}", workload(f"ml/p-{n}/c", {"NCCL_PROTO": "Simple"})) for n in range(4998)]
    nodes += [node("gpu-4998", cudaVersion="12.4"), node("gpu-4999", workload("ml/p/c", {"NCCL_PROTO": HOSTILE}))]
    path = write(
        stored(
            *nodes, golden="facts: {cudaVersion: 12.8, gpuCount: 8}\nncclConfigs: {NCCL_PROTO: Simple}", form="html"
        ).out,
        "r.html",
    )
    assert path.stat().st_size < 1_000_000
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=tools.program("chromium"), args=QUIET).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        names = page.locator("#grid tbody th")
        expect(page.locator("#shown")).to_have_text("1-100 of 5000")
        assert names.all_inner_texts()[:3] == ["gpu-4998", "gpu-4999", "gpu-0000"]
        expect(page.locator("#spread .card").first).to_contain_text("12.84999")

        page.click("#next")
        expect(page.locator("#shown")).to_have_text("101-200 of 5000")
        page.locator("#spread .bar.drift").first.click()
        expect(names).to_have_text(["gpu-4998"])
        page.click("#unpick")
        page.fill("#filter", "onerror")
        expect(names).to_have_text(["gpu-4999"])
        names.first.click()
        expect(page.locator("#findings tbody tr").first).to_contain_text(HOSTILE)
        assert (page.title(), page.locator("img").count(), requests, errors) == (
            "configcheck: drift",
            0,
            [path.as_uri()],
            [],
        )
