"""Fetches an archive that its SHA-256 names, and unpacks it without leaving its folder."""

from __future__ import annotations

import hashlib
import lzma
import os
import stat
import zipfile
import zlib
from pathlib import Path
from urllib.parse import urlsplit

# The standard library has filters only from Python 3.10.12 and 3.11.4 on.
from backports import tarfile

from sanmatrix.errors import ToolError
from sanmatrix.events import Listener, Note, Progress

FIRST_PAUSE = 1.0
_TRIES = 4
_SILENCE = 60
_UNREADABLE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class _TransientError(Exception):
    """A fault that another try may not meet."""


def shown(url: str) -> str:
    """Return `url` without the parts that can hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _attempt(url: str, target: Path, label: str, emit: Listener) -> str:
    """Try the download once, and return the SHA-256 of what arrived."""
    # Importing requests is slow, and most runs download nothing.
    import requests

    state, done = hashlib.sha256(), 0
    headers = {"Accept-Encoding": "identity"}
    try:
        with requests.get(url, stream=True, timeout=_SILENCE, headers=headers) as response:
            status = f"HTTP {response.status_code} {response.reason}"
            if response.status_code >= 500 or response.status_code in (408, 429):
                raise _TransientError(status)
            if response.status_code != 200:
                raise ToolError(f"cannot download {shown(url)}: {status}. Check the url.")
            # Some servers call a .tar.gz gzip-encoded, but the hash is of the file as stored.
            response.raw.headers.discard("Content-Encoding")
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else 0
            with target.open("wb") as stream:
                for block in response.iter_content(1 << 18):
                    stream.write(block)
                    state.update(block)
                    done += len(block)
                    if total:
                        emit(Progress(label, done, total))
            if done < total:
                raise _TransientError("the body was cut short")
    # The text of these errors repeats the url with its secrets, so it is not passed on.
    except requests.exceptions.SSLError:
        raise ToolError(
            f"cannot download {shown(url)}: no trusted TLS connection. If the server has a "
            "private certificate, name its authority in REQUESTS_CA_BUNDLE."
        ) from None
    except requests.exceptions.ChunkedEncodingError:
        raise _TransientError("the body was cut short") from None
    except requests.Timeout:
        raise _TransientError(f"no answer for {_SILENCE} s") from None
    except requests.ConnectionError:
        raise _TransientError("the connection failed") from None
    except requests.RequestException as error:
        raise ToolError(
            f"cannot download {shown(url)}: {type(error).__name__}. Check the url."
        ) from None
    return state.hexdigest()


def fetch(url: str, sha256: str, target: Path, title: str, emit: Listener) -> None:
    """Download `url` to `target`, which afterwards has that hash or does not exist."""
    import tenacity

    label = f"downloading {title}"

    def say(state: tenacity.RetryCallState) -> None:
        fault = state.outcome and state.outcome.exception()
        emit(Note(f"{label}: {fault}; trying again in {state.upcoming_sleep:g} s"))

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_TransientError),
        wait=tenacity.wait_exponential(multiplier=FIRST_PAUSE, exp_base=3),
        stop=tenacity.stop_after_attempt(_TRIES),
        before_sleep=say,
        reraise=True,
    )
    found = None
    try:
        found = retrying(_attempt, url, target, label, emit)
    except _TransientError as fault:
        raise ToolError(
            f"cannot download {shown(url)} in {_TRIES} tries: {fault}. "
            "Check the network and HTTPS_PROXY, or try again later."
        ) from None
    finally:
        if found != sha256.lower():
            target.unlink(missing_ok=True)
    if found != sha256.lower():
        raise ToolError(
            f"{shown(url)} has the SHA-256 {found}, but {sha256.lower()} is expected. "
            "Nothing of it was used. Change sha256 only if you trust the new file."
        )


def _as_tar(archive: Path) -> Path:
    """Pack a zip again as a tar, since Python unpacks a zip without its links and modes."""
    with (
        zipfile.ZipFile(archive) as zipped,
        tarfile.open(packed := archive.with_suffix(".repacked"), "w") as tar,
    ):
        for entry in (each for each in zipped.infolist() if not each.is_dir()):
            member, mode = tarfile.TarInfo(entry.filename), entry.external_attr >> 16
            member.mode = stat.S_IMODE(mode)
            if stat.S_ISLNK(mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(zipped.read(entry))
            else:
                member.size = entry.file_size
            tar.addfile(member, zipped.open(entry))
    return packed


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip, or a tar that is plain or has gzip, bzip2 or xz, into an empty folder."""
    try:
        with tarfile.open(archive if tarfile.is_tarfile(archive) else _as_tar(archive)) as tar:
            tar.extractall(folder, filter="data")
    except tarfile.FilterError as error:
        raise ToolError(f"the archive is unsafe: {error}. Pack it again without that.") from None
    # zipfile raises RuntimeError for a password and for a method that it lacks.
    except (*_UNREADABLE, RuntimeError) as error:
        raise ToolError(
            f"the archive cannot be read: {error}. "
            "It must be a zip, or a tar that is plain or compressed with gzip, bzip2 or xz."
        ) from error
    except OSError as error:
        raise ToolError(f"cannot unpack the archive into {folder}: {error}") from error
    finally:
        archive.with_suffix(".repacked").unlink(missing_ok=True)
