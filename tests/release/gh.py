"""Stands in for `gh release`, with the flags that the workflows use.

A release is a folder in $RELEASES, named by its tag, with `body` and `assets/`.
An empty file `prerelease` or `draft` marks it as one.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in ("--json", "--jq", "--notes-file", "--dir", "--prerelease"):
    parser.add_argument(flag)
for flag in ("--verify-tag", "--exclude-drafts", "--exclude-pre-releases"):
    parser.add_argument(flag, action="store_true")
parser.add_argument("--pattern", action="append")
parser.add_argument("words", nargs="*")
command, given = sys.argv[2], parser.parse_args(sys.argv[3:])
releases = Path(os.environ["RELEASES"])

if command == "list":
    newest_first = sorted(releases.iterdir(), reverse=True)
    hidden = {"draft": given.exclude_drafts, "prerelease": given.exclude_pre_releases}
    marks = [mark for mark, is_hidden in hidden.items() if is_hidden]
    shown = [each for each in newest_first if not any((each / mark).exists() for mark in marks)]
    print(json.dumps([{"tagName": each.name} for each in shown]))
    sys.exit()

tag, *files = given.words
release = releases / tag
if release.exists() == (command == "create"):
    sys.exit(f"cannot {command} {tag}")
(assets := release / "assets").mkdir(parents=True, exist_ok=True)
if command == "view":
    print((release / "body").read_text())
if command == "download":
    if not (wanted := [path for pattern in given.pattern for path in assets.glob(pattern)]):
        sys.exit("no asset matches")
    Path(given.dir).mkdir(parents=True, exist_ok=True)
    for path in wanted:
        shutil.copy(path, given.dir)
if given.notes_file:
    shutil.copy(given.notes_file, release / "body")
if given.prerelease == "true":
    (release / "prerelease").touch()
for file in map(Path, files):
    (assets / file.name).hardlink_to(file)
