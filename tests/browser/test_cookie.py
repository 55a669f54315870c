"""Another server on the console's host is sent its cookie, and can do nothing with that."""

import pytest
from playwright.sync_api import expect
from stage import request
from test_console import follow, press


@pytest.mark.parametrize("script", [True, False])
@pytest.mark.parametrize("by", ["link", "key"])
def test_all_that_another_port_is_sent_opens_nothing(dev, api, endpoint, open_page, by, script):
    api.channel("orders", endpoint.url)
    page = open_page(dev.link if by == "link" else dev.url, java_script_enabled=script)
    if by == "key":
        page.get_by_label("API key").fill(api.key)
        press(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Overview")
    assert page.evaluate("document.URL") == f"{dev.url}/console/"
    token = page.locator("[name=form_token]").first.get_attribute("value")

    paths = ["/console", "/console/", "/console/channels", "/console/enter", "/console/sign-in"]
    for path in paths:
        page.goto(endpoint.url + path)
    overheard = [headers for headers in endpoint.headers if "doorstep-" in str(headers["cookie"])]
    assert len(overheard) == len(paths)
    for headers in overheard:
        assert headers["authorization"] is None
        replayed = {name: value for name, value in headers.items() if name != "Host"}
        replayed |= {"Origin": dev.url, "Sec-Fetch-Site": "same-origin"}
        for path in paths:
            _, answered, body = request(dev.url, "GET", path, headers=replayed)
            assert b"form_token" not in body and "@" not in answered.get("location", "")
        form = f"action=pause&form_token={token}"
        status, *_ = request(dev.url, "POST", "/console/channels/default/orders", form, replayed)
        assert status == 401
        request(dev.url, "POST", "/console/sign-out", headers=replayed)
    assert api.call("GET", "/v1/channels/orders")["state"] == "active"

    tab = page.context.new_page()
    tab.goto(f"{dev.url}/console/channels")
    follow(tab, "orders")
    press(tab, "Pause")
    expect(tab.locator("h1 .badge")).to_have_text("paused")


def test_a_session_outlasts_a_used_link_and_refusals_outside_the_console(dev, open_page):
    page = open_page(dev.link)
    page.goto(dev.link)
    expect(page.locator("h1")).to_have_text("Overview")
    for path in ("/v1/channels", "/portal/ended"):
        assert page.goto(dev.url + path).status == 401
    page.goto(f"{dev.url}/console?range=7d")
    expect(page.get_by_label("Range").locator("[aria-current]")).to_have_text("7d")
