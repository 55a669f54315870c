"""After an outage the console sends what was missed, and only that."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from test_console import follow, press, rows


def remind(api, id, **more):
    message = {"id": id, "channel": "orders", "delay": "30d", "activity": {}} | more
    return api.call("POST", "/v1/messages", message)["deliveries"][0]


@pytest.fixture
def ids(api, endpoint):
    """The channel `orders` is back, with one delivery of each kind."""
    api.channel("orders", endpoint.url, retry_policy={"schedule": ["2h"]})
    made = {}
    for name, answer, status in [("dead", 400, "failed"), ("retried", 503, "retrying")]:
        endpoint.answers["/"] = (answer, "no")
        [made[name]] = api.publish("orders", name)
        api.wait_for(1, f"/v1/deliveries?status={status}")
    made |= {name: remind(api, name) for name in ("reminder", "cancelled")}
    api.wait_for(2, "/v1/deliveries?status=scheduled")
    api.call("POST", f"/v1/deliveries/{made['cancelled']}/cancel")
    api.wait_for(2)
    api.wait_for(1, "/v1/deliveries?status=scheduled")
    endpoint.answers.clear()
    return made


def leads(page):
    return rows(page).locator(".lead")


def sent(api, count):
    listed = api.wait_for(count, "/v1/deliveries?status=sent")
    return sorted(delivery["message_id"] for delivery in listed)


def test_recover_takes_dead_letters_and_retries_and_nothing_withdrawn(dev, api, ids, open_page):
    page = open_page(dev.link)
    page.goto(f"{dev.url}/console/channels/default/orders")
    press(page, "Recover…")
    expect(leads(page)).to_have_text(["retried", "dead"])
    expect(page.get_by_role("main")).to_contain_text("2 more are left out")
    press(page, "Recover 2 deliveries")
    expect(page.locator("h1")).to_have_text("Recovered 2 deliveries")
    assert sent(api, 2) == ["dead", "retried"]


def test_the_filter_tells_scheduled_from_retrying(dev, ids, open_page):
    page = open_page(dev.link)
    follow(page, "Deliveries")
    wanted = {"scheduled": ["reminder"], "retrying": ["retried"], "missed": ["retried", "dead"]}
    for status, names in wanted.items():
        page.get_by_label("Status").select_option(status)
        press(page, "Filter")
        expect(leads(page)).to_have_text(names)
        expect(page.get_by_label("Status")).to_have_value(status)


def test_hurrying_takes_a_reminder_or_another_tenants_only_when_asked(
    dev, api, endpoint, ids, open_page
):
    api.channel("orders", endpoint.url, tenant="acme")
    remind(api, "theirs", tenant="acme")
    api.wait_for(2, "/v1/deliveries?status=scheduled")
    page = open_page(dev.link)
    page.goto(f"{dev.url}/console/deliveries?channel=orders")
    follow(page, "Hurry all that wait…")
    expect(page.get_by_role("main")).to_contain_text("Several tenants have a channel of that name")
    follow(page, "take those of all tenants")
    expect(leads(page)).to_have_text(["retried"])
    follow(page, "Include those that are scheduled for later")
    press(page, "Hurry 3 waiting deliveries")
    assert sent(api, 3) == ["reminder", "retried", "theirs"]


def test_only_a_scheduled_or_a_cancelled_delivery_is_rescheduled(dev, api, ids, open_page):
    page = open_page(dev.link)
    offered = {
        "dead": ["Discard…", "Replay"],
        "retried": ["Cancel the delivery", "Send now"],
        "reminder": ["Reschedule", "Cancel the delivery", "Send now"],
        "cancelled": ["Reschedule", "Discard…", "Replay"],
    }
    for name, buttons in offered.items():
        page.goto(f"{dev.url}/console/deliveries/{ids[name]}")
        expect(page.get_by_role("main").get_by_role("button")).to_have_text(buttons)
    for typed, cause in [("soon", "a length of time"), ("2999-01-01", "a year ahead")]:
        page.get_by_label("New time").fill(typed)
        press(page, "Reschedule")
        expect(page.get_by_role("alert")).to_contain_text(cause)
    day = f"{datetime.now(UTC) + timedelta(days=9):%F}"
    page.get_by_label("New time").fill(day)
    press(page, "Reschedule")
    expect(page.get_by_role("status")).to_have_text("Rescheduled 1 delivery.")
    moved = api.call("GET", f"/v1/deliveries/{ids['cancelled']}")
    assert (moved["status"], moved["next_attempt_at"][:13]) == ("pending", f"{day}T00")
