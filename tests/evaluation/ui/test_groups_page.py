import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser import chromium, running_app
from tests.invented import add_run, network


@pytest.mark.slow
def test_a_group_leads_to_its_sequences_and_a_paper_holds_every_dataset(workspace):
    candidates = [network("rife"), network("ifrnet")]
    for dataset in "one", "two":  # the clips of the first move by 8, 15, 22 and 29 pixels
        add_run(workspace, candidates, np.full((4, 2), 30), [1] * 4, dataset)
    with running_app(workspace.folder) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.goto(f"{url}/sequences?run=1&run=2&by=motion&order=name")
        names = page.locator("table.heat tbody td:first-child .value")
        expect(names).to_have_text(["5-10 px", "10-20 px", "20-40 px"])
        names.last.click()
        expect(names).to_have_text(["clip 2", "clip 3"])
        assert "group=20-40" in page.url
        page.get_by_text("All groups").click()
        expect(names).to_have_count(3)
        page.get_by_role("button", name="Export").click()
        page.get_by_text("paper", exact=True).click()
        page.wait_for_timeout(1500)  # for the buttons to be drawn again
        with page.expect_download() as download:
            page.get_by_role("button", name="Markdown").click()
        text = download.value.path().read_text()
    assert "one<br>PSNR" in text
    assert "two<br>PSNR" in text
    assert text.count("\n| rife") == 1
