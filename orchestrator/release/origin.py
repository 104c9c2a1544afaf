"""The repository and the commit of orch that a project's workflows call."""

import json
import re
from importlib.metadata import distributions
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from orchestrator.errors import UsageError

# It allows only characters that need no quoting in YAML, or in a workflow's expressions.
_USES = re.compile(r"(\w[\w-]*/[\w.-]+)@(\w[\w./+-]*)", re.ASCII)
_PATH_ON_GITHUB = re.compile(
    r"/(?P<repository>[^/]+/[^/]+?)(\.git)?"
    r"(/?|/releases/download/(?P<tag>.+)/[^/]+"
    r"|/archive/(refs/(tags|heads)/)?(?P<archived>.+)\.(zip|tar\.gz))"
)


class Origin(NamedTuple):
    repository: str
    ref: str


def parse_origin(text: str) -> Origin:
    if not (found := _USES.fullmatch(text)):
        # The text is not repeated: a URL may hold a token.
        raise UsageError(
            "--uses takes OWNER/REPOSITORY@REF: orch's repository on GitHub, and a commit or tag"
        )
    return Origin(*found.groups())


def installed_origin() -> Origin | None:
    """Where orch came from, if its installer recorded a URL on GitHub, as PEP 610 has it do.

    A clone on this machine does not count: it may have moved on, or have commits that GitHub lacks.
    """
    installed = next(iter(distributions(name="orch")), None)
    record = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    url = urlsplit(record.get("url", ""))
    found = _PATH_ON_GITHUB.fullmatch(unquote(url.path))
    if url.hostname != "github.com" or not found or record.get("subdirectory"):
        return None
    ref = record.get("vcs_info", {}).get("commit_id") or found["tag"] or found["archived"] or ""
    uses = _USES.fullmatch(f"{found['repository']}@{ref}")
    return Origin(*uses.groups()) if uses else None
