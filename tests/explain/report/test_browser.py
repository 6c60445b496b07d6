"""The report in Chromium, which is found on the PATH."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import gibbous as gb

BROWSER = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="there is no Chromium")


def test_a_page_of_10_000_scalars_with_hostile_names(tmp_path, made_up, hostile):
    rng = np.random.default_rng(0)
    effects = np.tile(rng.normal(size=(1, 30, 10_000)), (2, 2, 1))  # The chains agree exactly.
    effects[0, :, 7777] += 9
    attributes = dict.fromkeys(("model", "plan", "seed", "gibbous"), "\n".join(hostile))
    arrays = {"u": effects, "site": effects[..., :4], hostile[1]: effects[..., 0]}
    fit = made_up({"site_dim": hostile}, attributes | {"wanted_ess": 10}, **arrays)
    gb.report(fit, path := tmp_path / "report.html", title=hostile[0])

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(offline=True)
        page.set_default_timeout(120_000)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.goto(path.as_uri())

        def shown():
            return page.locator("#rows td:first-child").all_text_contents()

        assert page.title() == hostile[0] and page.locator("script").count() == 1
        assert page.locator("#verdict").bounding_box()["y"] < 400
        assert "Not converged: u[7777]" in page.inner_text("#verdict")
        assert shown()[:6] == [*(f"site[{name}]" for name in hostile), hostile[1], "u[0]"]
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.evaluate("document.querySelectorAll('*').length") < 1000

        page.click("#next")
        assert page.inner_text("#count") == "26–50 of 10,005" and shown()[0] == "u[20]"
        page.click("#rows th:last-child")
        assert shown()[0] == "u[7777]"
        page.click("text=Bulk ESS")
        assert shown()[0] == "u[7777]"
        page.fill("#filter", "U[ 999")
        assert sorted(shown()) == sorted(f"u[{k}]" for k in (999, *range(9990, 10_000)))
        page.fill("#filter", "")
        page.check("#only-flagged")
        assert shown() == ["u[7777]"]

        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert complaints == [] and [x for x in requests if x[:5] != "data:"] == [path.as_uri()]
