"""Packs an archive that needs no Rust toolchain: the command, function zips and a template,
a Terraform module and a CDK construct."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from construct import write_construct
from portable import portable
from terraform import write_module

ROOT = Path(__file__).resolve().parent.parent
COPIED = ("README.md", "CHANGELOG.md", "LICENSE-MIT", "LICENSE-APACHE", "docs", "examples")


def replace(pattern: str, replacement: str, text: str) -> str:
    replaced, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
    if count == 0:
        raise SystemExit(f"dist: template.yaml has nothing that matches {pattern!r}")
    return replaced


def prebuilt_template(architecture: str) -> str:
    """The template, with each function's zip in place of its source and how to build it."""
    text = (ROOT / "template.yaml").read_text()
    text = replace(r"^( +CodeUri: functions/\S+)$", r"\1.zip", text)
    text = replace(r"^    Metadata:\n      BuildMethod: .*\n(      .*\n)*", "", text)
    default = r"^(  Architecture:\n(?:    .*\n)*?    Default: )\S+"
    return replace(default, rf"\g<1>{architecture}", text)


def fill(folder: Path, command: Path, bootstraps: Path, architecture: str) -> None:
    template = prebuilt_template(architecture)
    (folder / "functions").mkdir(parents=True)
    (folder / "template.yaml").write_text(template)
    shutil.copy(command, folder / "doorstep")
    for function in re.findall(r"CodeUri: functions/(\S+)\.zip", template):
        with zipfile.ZipFile(
            folder / f"functions/{function}.zip", "w", zipfile.ZIP_DEFLATED
        ) as zip:
            zip.write(bootstraps / function / "bootstrap", "bootstrap")
    resources = portable(ROOT / "template.yaml")
    resources["Parameters"]["Architecture"] |= {
        "Default": architecture,
        "AllowedValues": [architecture],
    }
    for name, write in (("terraform", write_module), ("cdk", write_construct)):
        write(resources, folder / name)
        # Each can be copied away alone. As links, the zips take no more room in the archive.
        shutil.copytree(folder / "functions", folder / name / "functions", copy_function=os.link)
    for name in COPIED:
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("node_modules", "__pycache__")
            shutil.copytree(ROOT / name, folder / name, ignore=ignore)
        else:
            shutil.copy(ROOT / name, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, required=True, help="the built doorstep")
    parser.add_argument("--bootstraps", type=Path, required=True, help="holds FUNCTION/bootstrap")
    parser.add_argument("--architecture", choices=("x86_64", "arm64"), required=True)
    parser.add_argument("--output", type=Path, required=True, help="the directory to write to")
    args = parser.parse_args()
    version = subprocess.check_output([args.command, "--version"], text=True).split()[-1]
    host = f"{platform.system()}-{platform.machine()}".lower()
    name = f"doorstep-{version}-{host}-lambda-{args.architecture}"
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch, name), args.command, args.bootstraps, args.architecture)
        print(shutil.make_archive(str(args.output / name), "gztar", scratch, name))


if __name__ == "__main__":
    main()
