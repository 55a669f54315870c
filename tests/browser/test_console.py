"""The console, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

MARKUP = "</pre></td><img src=x onerror=alert(1)><script>alert(2)</script>\"'>"


def rows(page):
    return page.locator("table.rows tbody tr")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


@pytest.fixture
def orders(api, endpoint):
    """Three dead letters of the channel `orders`, whose endpoint has recovered since."""
    endpoint.answers["/orders"] = (503, "down for maintenance")
    api.channel("orders", f"{endpoint.url}/orders")
    ids = api.publish("orders", "evt-1", "evt-2", "evt-3")
    api.wait_for(3)
    del endpoint.answers["/orders"]
    return ids


def test_find_a_dead_letter_read_why_it_died_replay_it_and_see_it_sent(
    dev, api, endpoint, orders, open_page
):
    endpoint.answers["/crm"] = (422, "the email is not valid")
    api.channel(
        "crm", f"{endpoint.url}/crm", transformations=[{"type": "add_prefix", "prefix": "> "}]
    )
    [wanted] = api.publish("crm", "contact-7", activity={"text": "hi", "n": 9007199254740993})
    api.wait_for(4)
    page = open_page(dev.link)
    follow(page, "Dead letters")
    expect(rows(page)).to_have_count(4)
    page.get_by_label("Error contains").fill("http 422")
    page.get_by_label("Reason").select_option("rejected")
    press(page, "Filter")
    expect(page).to_have_url(f"{dev.url}/console/dead-letters?error=http+422&reason=rejected")
    expect(rows(page)).to_have_count(1)

    follow(page, "contact-7")
    expect(page.locator("#why")).to_contain_text("HTTP 422")
    expect(page.locator(".timeline")).to_contain_text("the email is not valid")
    expect(page.locator("#activity")).to_contain_text('"n": 9007199254740993')
    expect(page.locator("#preview")).to_contain_text('"text": "> hi"')

    del endpoint.answers["/crm"]
    press(page, "Replay")
    expect(page.locator("h1 .badge")).to_have_text("sent")
    expect(page.locator(".timeline")).to_contain_text("Replayed by operator")
    assert [id for path, id, _ in endpoint.received if path == "/crm"] == [wanted, wanted]
    expect(open_page(dev.link).get_by_role("alert")).to_contain_text("has been used")


def test_markup_stays_text(dev, api, endpoint, open_page):
    endpoint.answers["/orders"] = (400, MARKUP)
    api.channel("orders", f"{endpoint.url}/orders", name=MARKUP)
    halt = {"type": "script", "source": "function transform(a) { halt(a.text) }"}
    api.channel("scripted", endpoint.url, transformations=[halt])
    [answered] = api.publish("orders", MARKUP, activity={MARKUP: MARKUP})
    [halted] = api.publish("scripted", "thrown", activity={"text": MARKUP})
    api.publish(MARKUP[:38], "lost")
    api.wait_for(3)
    page = open_page(dev.link)

    def shows_as_text(selector, text=MARKUP):
        expect(page.locator(selector).filter(has_text=text).first).to_be_visible()
        assert page.locator("main :is(img, script)").count() == 0

    shows_as_text("table .error")
    for path, selector, text in [
        (f"deliveries/{answered}", "h1", MARKUP),
        (f"deliveries/{answered}", ".timeline pre", MARKUP),
        (f"deliveries/{answered}", "#activity .key", MARKUP[:-3]),
        (f"deliveries/{answered}", "#activity .string", MARKUP[:-3]),
        (f"deliveries/{answered}/activity", "body", MARKUP[:-3]),
        (f"deliveries/{halted}", "#why", MARKUP),
        ("deliveries", "td .name", MARKUP[:38]),
        ("dead-letters", "td .error", MARKUP),
        ("channels/default/orders", "h1", MARKUP),
    ]:
        response = page.goto(f"{dev.url}/console/{path}")
        assert "default-src 'none'" in response.headers["content-security-policy"]
        shows_as_text(selector, text)
    page.get_by_label("Activity").fill(f"</textarea>{MARKUP}")
    press(page, "Send test")
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    expect(page.get_by_role("textbox", name="Activity")).to_have_value(f"</textarea>{MARKUP}")
    page.get_by_role("textbox", name="Activity").fill("{}")
    press(page, "Send test")
    shows_as_text("#test pre")

    follow(page, "Overview")
    page.get_by_role("link", name=MARKUP).click()
    expect(rows(page)).to_have_count(1)
    expect(page.get_by_label("Error contains")).to_have_value(re.compile(re.escape(MARKUP)))


def test_replay_all_that_match_shows_its_count_and_progress(dev, api, orders, open_page):
    api.publish("unknown", "stays")
    api.wait_for(4)
    page = open_page(dev.link)
    follow(page, "HTTP 503")
    follow(page, "Replay all 3 that match…")
    page.get_by_label("At most").fill("1")
    press(page, "Replay 3 dead letters")
    expect(page.locator("h1")).to_have_text("Replayed 3 dead letters")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "3")
    api.wait_for(3, "/v1/deliveries?status=sent")
    assert api.wait_for(1)[0]["message_id"] == "stays"


def test_select_and_replay_by_keyboard(dev, api, orders, open_page):
    page = open_page(dev.link)
    page.goto(f"{dev.url}/console/dead-letters")
    page.keyboard.press("/")
    page.keyboard.type("503")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Replay selected")).to_be_disabled()
    passed_over = rows(page).nth(1).locator(".lead").inner_text()
    page.keyboard.type("jxjjxkk")
    expect(page.get_by_text("2 selected")).to_be_visible()
    for _ in range(5):
        page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Replay selected")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Replayed 2 deliveries.")
    expect(page).to_have_url(f"{dev.url}/console/dead-letters?error=503")
    expect(rows(page).locator(".lead")).to_have_text([passed_over])


def test_a_discard_asks_first_and_needs_no_script(dev, api, orders, open_page):
    page = open_page(dev.link, java_script_enabled=False)
    follow(page, "Dead letters")
    page.get_by_label("Select evt-2").check()
    press(page, "Discard selected")
    expect(page.locator("h1")).to_have_text("Discard 1 dead letter?")
    assert len(api.call("GET", "/v1/dead-letters")["items"]) == 3
    press(page, "Discard")
    expect(page.get_by_role("status")).to_have_text("Discarded 1 dead letter.")
    assert sorted(rows(page).locator(".lead").all_inner_texts()) == ["evt-1", "evt-3"]


def test_a_channel_shows_its_schedule_and_is_paused_tested_and_resumed(
    dev, api, endpoint, open_page
):
    api.channel("orders", endpoint.url, retry_policy={"schedule": ["5m", "2h"]})
    page = open_page(dev.link)
    follow(page, "orders")
    expect(page.get_by_label("Retry schedule").locator("tr").last).to_have_text("32h2h 5m")
    press(page, "Pause")
    expect(page.locator("h1 .badge")).to_have_text("paused")
    api.publish("orders", "held")
    api.wait_for(1, "/v1/deliveries?status=paused")
    press(page, "Send test")
    expect(page.locator("#test").get_by_role("status")).to_contain_text("Sent · HTTP 200")

    endpoint.answers["/"] = (500, "")
    press(page, "Resume")
    expect(page.locator("h1 .badge")).to_have_text("active")
    api.wait_for(1, "/v1/deliveries?status=pending")
    page.get_by_role("main").get_by_role("link", name="Deliveries").click()
    follow(page, "held")
    expect(page.locator(".timeline .next")).to_contain_text(
        re.compile(r"Attempt 2 is due.*in \d min")
    )


def test_a_read_only_key_signs_in_where_it_was_going_and_gets_no_buttons(dev, orders, open_page):
    page = open_page(f"{dev.url}/console/deliveries/{orders[0]}")
    page.get_by_label("API key").fill(dev.key("--read-only", "--name", "support"))
    press(page, "Sign in")
    expect(page.locator("h1")).to_contain_text("evt-1")
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    [key] = [key for key in dev.run("keys", "list") if key["name"] == "support"]
    dev.run("keys", "revoke", key["id"])
    page.reload()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_a_page_on_another_loopback_port_cannot_post_a_form(dev, api, endpoint, orders, open_page):
    page = open_page(dev.link)
    token = page.locator("[name=form_token]").first.get_attribute("value")
    endpoint.answers["/page"] = (
        200,
        f"""<form method=post action="{dev.url}/console/channels/default/orders">
        <input name=form_token value={token}><button name=action value=pause>Go</button></form>""",
    )
    page.goto(f"{endpoint.url}/page")
    press(page, "Go")
    expect(page.get_by_role("main")).to_contain_text("came from another site")
    assert api.call("GET", "/v1/channels/orders")["state"] == "active"


def test_every_page_fits_a_phone_and_loads_only_its_own_assets(dev, api, endpoint, open_page):
    long = "w" * 64
    endpoint.answers["/"] = (400, "w" * 300)
    api.channel(long, endpoint.url, tenant=long)
    [dead] = api.publish(long, "w" * 256, tenant=long, activity={"text": "w" * 2000})
    api.wait_for(1)
    page = open_page(dev.link, viewport={"width": 360, "height": 740})
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    pages = ["", "/dead-letters", "/deliveries", f"/deliveries/{dead}", "/channels"]
    pages += ["/tenants", f"/tenants/{long}", "/keys", "/audit"]
    pages += [f"/{verb}/channel?tenant={long}&id={long}" for verb in ("edit", "delete")]
    for path in [*pages, f"/channels/{long}/{long}", f"/dead-letters/all/replay?channel={long}"]:
        assert page.goto(f"{dev.url}/console{path}").ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        # A card clips what is too wide for it, which the page's own width would not show.
        clipped = "cards => cards.filter(card => card.scrollWidth > card.clientWidth).length"
        assert page.locator(".card").evaluate_all(clipped) == 0, path
    assert all(url.startswith(f"{dev.url}/") for url in loaded)

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
