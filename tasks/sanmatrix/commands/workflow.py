"""The text of the GitHub Actions workflow, and the requirement that it installs sanmatrix from."""

from __future__ import annotations

import importlib.metadata
import json
import posixpath
from collections.abc import Sequence

import jinja2
from packaging.requirements import InvalidRequirement, Requirement

from sanmatrix import files
from sanmatrix.commands.jobs import CACHE_FOLDER, CACHE_SLOTS, STAGES
from sanmatrix.errors import UsageError

PATH = ".github/workflows/verification.yml"
STAGE_PATH = ".github/workflows/verification-stage.yml"
EXAMPLE = "git+https://HOST/OWNER/sanmatrix@COMMIT"


def render(requirement: str, paths: Sequence[str] = ()) -> dict[str, str]:
    """Return each file's text. With `paths`, a pull request must change one to be checked."""
    # Braces are GitHub's. JSON's strings are YAML's too.
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(files.PACKAGE / "commands" / "workflows"),
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<=",
        variable_end_string="=>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    values = {
        "requirement": json.dumps(requirement, ensure_ascii=False),
        "paths": [json.dumps(path) for path in ([*paths, PATH, STAGE_PATH] if paths else [])],
        "stages": [f"stage{number}" for number in range(1, STAGES + 1)],
        "stage_path": STAGE_PATH,
        "cache": CACHE_FOLDER,
        "slots": range(CACHE_SLOTS),
    }
    return {
        path: templates.get_template(f"{posixpath.basename(path)}.jinja").render(values)
        for path in (PATH, STAGE_PATH)
    }


def _is_bare(text: str) -> bool:
    try:
        return Requirement(text).url is None and not text.endswith((".whl", ".tar.gz", ".zip"))
    except InvalidRequirement:
        return False


def checked(text: str) -> str:
    """Return the user's requirement, or raise if pip could not safely install from it."""
    text = text.strip()
    if not text or text.startswith("-") or "${{" in text or not text.isprintable():
        raise UsageError(f"--install takes one URL or path for pip, such as {EXAMPLE}.")
    if _is_bare(text):
        raise UsageError(
            f'--install: pip would look "{text}" up by name, and sanmatrix is not published, so '
            f"it would get someone else's package. Give a URL such as {EXAMPLE}, or a path in "
            "your repository that starts with ./"
        )
    return text


def installed_from() -> str | None:
    """Return where pip got this sanmatrix, if a runner can get it there too."""
    try:
        text = importlib.metadata.distribution("sanmatrix").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return None
    origin = json.loads(text or "{}")
    url: str = origin.get("url", "")
    if not url or url.startswith("file:"):
        return None
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    parts = {
        "sha256": origin.get("archive_info", {}).get("hashes", {}).get("sha256"),
        "subdirectory": origin.get("subdirectory"),
    }
    fragment = "&".join(f"{key}={value}" for key, value in parts.items() if value)
    return f"sanmatrix @ {url}" + (f"#{fragment}" if fragment else "")
