"""The README's and the manual's commands, code and settings all run."""

import csv
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from stream_te import Encoder
from tests.conftest import ROOT
from tests.files import COMMAND

PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("alerts", "backfill", "configuration", "live")),
]
SETTINGS = {"events": {"entity": "phone"}, "encoding": {"features": ["job", "channel"]}}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs(make_rig, page):
    rig = make_rig(SETTINGS)
    rig.configure(state={"dir": "stream-te-state"})
    (rig.folder / "samples").symlink_to(ROOT / "samples")
    with (ROOT / "samples/loans.csv").open() as file:
        rig.send("applications", list(csv.DictReader(file))[1390:1410])
    commands = [
        shlex.split(line, comments=True)
        for block in blocks(page, "sh")
        for line in block.splitlines()
    ]
    commands = [command[1:] for command in commands if command[:1] == ["stream-te"]]
    scripts, settings = blocks(page, "python"), blocks(page, "toml")
    assert commands or scripts or settings
    for arguments in commands:
        ending = ["--until-end"] * (arguments[0] == "run")
        if arguments[0] == "init":
            rig.config.unlink()
        subprocess.run([*COMMAND, *arguments, *ending], cwd=rig.folder, check=True, timeout=300)
        if arguments[0] == "init":
            rig.configure(**tomllib.loads(rig.config.read_text()))
    for script in scripts:
        subprocess.run([sys.executable, "-c", script], cwd=rig.folder, check=True, timeout=300)
    for text in settings:
        Encoder(SETTINGS | tomllib.loads(text))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if heading:
                assert f"# {heading.replace('-', ' ')}\n" in target.read_text().lower(), (
                    page,
                    heading,
                )
