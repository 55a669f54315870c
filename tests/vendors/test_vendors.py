"""Other people's libraries on both sides: a CloudEvents producer, and receivers that verify."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from stage import Api, Doorstep, Endpoint, request

SECRET = "whsec_kept-from-before é"
SHOPIFY_HEADERS = {
    "X-Shopify-Topic": "orders/paid",
    "X-Shopify-Shop-Domain": "shop.myshopify.com",
    "X-Shopify-API-Version": "2025-10",
    "X-Shopify-Webhook-Id": "1",
}


@pytest.fixture
def cleanup(request):
    return request.addfinalizer


def test_a_cloud_event_passes_each_vendors_check(tmp_path, cleanup):
    folder = shutil.copytree(
        Path(__file__).parent, tmp_path / "node", ignore=shutil.ignore_patterns("node_modules")
    )
    subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=folder, check=True)
    no_aws = Endpoint()
    cleanup(no_aws.close)
    dev = Doorstep("dev", ["--data-dir", tmp_path / "data"], no_aws.url)
    cleanup(dev.close)
    api = Api(dev.url, dev.key())
    api.channel("ed25519", no_aws.url)
    dev.run("channels", "rotate-secret", "ed25519", "--scheme", "ed25519")
    public_key = dev.run("channels", "show", "ed25519")[0]["public_key"]

    environment = {"PATH": os.environ["PATH"], "SECRET": SECRET, "PUBLIC_KEY": public_key}
    node = subprocess.Popen(
        ["node", "receive.mjs"], cwd=folder, env=environment, stdout=subprocess.PIPE
    )
    cleanup(lambda: (node.kill(), node.communicate()))
    ready = json.loads(node.stdout.readline())
    url, vendors = f"http://127.0.0.1:{ready['port']}", ["github", "shopify", "stripe"]
    api.call("PATCH", "/v1/channels/ed25519", {"config": {"url": f"{url}/ed25519"}})
    for vendor in vendors:
        config = {"url": f"{url}/{vendor}", "hmac": {"preset": vendor, "secret": SECRET}}
        headers = SHOPIFY_HEADERS if vendor == "shopify" else {}
        api.channel(vendor, url, config=config | {"headers": headers})
    api.call("PUT", "/v1/rules/all", {"channels": ["ed25519", *vendors]})

    headers = ready["event"]["headers"] | {"Authorization": f"Bearer {api.key}"}
    body = ready["event"]["body"].encode()
    assert request(dev.url, "POST", "/v1/messages", body, headers)[0] == 202
    sent = api.wait_for(4, "/v1/deliveries?status=sent")
    assert {delivery["message_id"] for delivery in sent} == {"/shop A-1"}
