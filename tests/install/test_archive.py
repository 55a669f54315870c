"""A newcomer's path: unpack the archive elsewhere, run the demo, deploy it, and use the examples.

The archive is packed as `make dist` packs it, but from debug builds.
"""

import json
import os
import platform
import queue
import shlex
import shutil
import subprocess
import sys
import tarfile
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import boto3
import pytest
from stage import eventually

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
SECRET = "whsec_" + "c2VjcmV0" * 4


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    archive = run(
        sys.executable,
        ROOT / "scripts/dist.py",
        f"--command={TARGET}/debug/doorstep",
        f"--bootstraps={TARGET}/lambda",
        "--architecture=" + ("arm64" if platform.machine() in ("arm64", "aarch64") else "x86_64"),
        f"--output={elsewhere}",
    ).strip()
    with tarfile.open(archive) as tar:
        tar.extractall(elsewhere, filter="data")
    return Path(archive.removesuffix(".tar.gz"))


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An environment with no Rust toolchain, and no AWS settings of the user's."""
    home = tmp_path_factory.mktemp("home")
    return {"PATH": str(home), "HOME": str(home), "SAM_CLI_TELEMETRY": "0"}


@pytest.fixture(scope="module")
def deployed(unpacked, bare, tmp_path_factory):
    ctl = (ROOT / "localstack/ctl", "--state", tmp_path_factory.mktemp("localstack"))
    run(*ctl, "start")
    try:
        exports = [word for word in shlex.split(run(*ctl, "env")) if "=" in word]
        env = bare | dict(word.split("=", 1) for word in exports)
        deploy = "deploy --stack-name shop --resolve-s3 --capabilities CAPABILITY_IAM"
        overrides = "--parameter-overrides AllowedTargets=127.0.0.1"
        run(ROOT / ".tools/bin/sam", *deploy.split(), *overrides.split(), cwd=unpacked, env=env)
        yield env
    finally:
        run(*ctl, "stop")


@contextmanager
def receiver(*command, cwd):
    """Starts an example receiver, and gives a function that answers its next line."""
    env = os.environ | {"WEBHOOK_SECRET": SECRET}
    process = subprocess.Popen([*command, "0"], cwd=cwd, env=env, stdout=subprocess.PIPE, text=True)
    lines = queue.Queue()
    threading.Thread(target=lambda: [*map(lines.put, process.stdout)], daemon=True).start()
    try:
        yield lambda: lines.get(timeout=120).strip()
    finally:
        process.kill()
        process.wait()


def test_the_demo_runs_without_a_toolchain(unpacked, bare):
    lines = run("./doorstep", "--json", "demo", cwd=unpacked, env=bare).splitlines()
    ended = {record["channel"]: record["status"] for record in map(json.loads, lines)}
    assert ended == {"healthy": "sent", "flaky": "sent", "filtered": "failed", "down": "sent"}


@pytest.mark.parametrize("language", ["python", "node"])
def test_an_example_producer_reaches_its_receiver(unpacked, deployed, language):
    folder = unpacked / "examples" / language
    program, suffix = (sys.executable, "py")
    if language == "node":
        run("npm", "ci", "--no-audit", "--no-fund", cwd=folder)
        program, suffix = (shutil.which("node"), "mjs")
    session = boto3.Session("test", "test", region_name=deployed["AWS_REGION"])
    stacks = session.client("cloudformation", endpoint_url=deployed["AWS_ENDPOINT_URL"])
    outputs = stacks.describe_stacks(StackName="shop")["Stacks"][0]["Outputs"]
    [queue_url] = [o["OutputValue"] for o in outputs if o["OutputKey"] == "IntakeQueueUrl"]

    with receiver(program, f"receive.{suffix}", cwd=folder) as next_line:
        url = f"http://127.0.0.1:{next_line().split()[-1]}/hooks"
        # The functions may still have the other language's receiver cached, and then retry.
        channel = {"id": "orders", "config": {"url": url}, "secret": SECRET}
        config = json.dumps({"channels": [channel | {"retry_policy": {"schedule": ["6s"]}}]})
        run(unpacked / "doorstep", "--stack=shop", "apply", "-", input=config, env=deployed)

        unsigned = urllib.request.Request(url, data=b'{"type": "forged"}')
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(unsigned)
        run(program, f"publish.{suffix}", queue_url, language, cwd=folder, env=deployed)
        assert next_line() == f"received order.paid {language}"
        # It prints before it answers. Ending it in between leaves a retry for the next receiver.
        sent = ["deliveries", "list", "--status=sent", f"--message-id=order-{language}-paid"]
        command = [unpacked / "doorstep", "--stack=shop", "--json", *sent]
        eventually("the delivery as sent", lambda: run(*command, env=deployed))
