"""The files that the page can certify: the run's own, and others that the expert has added.

A file arrives in pieces, so that no request is larger than the page's limit. Its name never chooses its folder.
"""

import base64
import re
import secrets
import shutil
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.items import content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.moved_paths import found_again
from imfl_pl.ledger.results import Certified
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.page.file_errands import Expected, look_at
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site, table_suffix
from imfl_pl.tables.table import check_size

OWN = ""  # the key of the run's own file
MOST_FILES = 200  # that are added to one run
_LONGEST_STEM = 50  # characters, of up to 4 bytes each
_LONGEST_SUFFIX = 12
_NOT_IN_A_NAME = re.compile(r"[^\w .,()+-]")
_BEGIN_AGAIN = "The file did not arrive whole, perhaps because another was added meanwhile. Add it again."


@dataclass(frozen=True)
class FileToCertify:
    """A file with its last certificate, and the place where the page writes it with its labels."""

    key: str
    name: str
    source: str
    output: Path
    certificate: Certified | None
    added_on: str = ""  # the day, for one that came through the page


def files_to_certify(site: Site, ledger: Ledger) -> dict[str, FileToCertify]:
    """Give them by key: the run's own, those that were added, and those that a command has certified."""
    state = ledger.state
    own = found_again(state.source_paths[0], state.home, ledger.home) if state.source_paths else ""
    name = Path(own).name if _is_the_users(site, Path(own)) else "Your file"
    files = {OWN: FileToCertify(OWN, name, own, site.files()["certify"], ledger.last_certificate())}
    certificates = {
        saved.input.file.place(ledger.home): saved
        for saved in ledger.input_certificates()
        if saved.input and saved.input.file
    }
    added = {path: path.stat().st_mtime for path in _added(site)}
    for path in dict.fromkeys([*sorted(added, key=added.__getitem__), *certificates]):
        key = _key_of(site, path)
        saved = certificates.get(path)
        name = saved.input.name if saved and saved.input else path.name
        output = site.folder.downloads / f"final-{key}{table_suffix(path)}"
        day = date.fromtimestamp(added[path]).isoformat() if path in added else ""
        files[key] = FileToCertify(key, name, str(path), output, saved, day)
    return files


def chosen_file(site: Site, ledger: Ledger, fields: Fields) -> FileToCertify:
    """Find the file that a request names by its `source`. With none, it is the run's own."""
    file = files_to_certify(site, ledger).get(field(fields, "source", str | None) or OWN)
    if file is None:
        raise InputError("That file is no longer among the run's. Reload the page.")
    return file


def upload(site: Site, person: str, fields: Fields) -> Json:
    """Save a piece of a file. The first gets a token, which the others bring, and ends any earlier upload."""
    name = _safe_name(field(fields, "name", str))
    offset = field(fields, "offset", int)
    try:
        piece = base64.b64decode(field(fields, "piece", str), validate=True)
    except ValueError:
        raise InputError(_BEGIN_AGAIN) from None
    check_size(name, max(field(fields, "size", int), offset + len(piece)))
    with site.lock:
        path = _arrived(site, fields, offset) if offset else _begin(site, name)
        with path.open("ab") as file:
            file.write(piece)
    return {"token": path.parent.name}


def add_file(site: Site, person: str, fields: Fields) -> Json:
    """Keep an uploaded file, if it can be read as the run's own is. One that was added before is kept once."""
    path = _arrived(site, fields, field(fields, "size", int))
    try:
        look = site.errands.result(fields, look_at, str(path), _expected(site, is_own=False))
    except InputError:
        shutil.rmtree(path.parent, ignore_errors=True)
        raise
    folder = site.folder.uploads / str(file_digest(path))[:16]
    with site.lock:
        if not any(folder.glob("*")):
            folder.mkdir(parents=True, exist_ok=True)
            _arrived(site, fields, fields["size"]).replace(folder / path.name)
        shutil.rmtree(path.parent, ignore_errors=True)
        return look | {"key": _key_of(site, next(folder.iterdir()))}


def remove_file(site: Site, person: str, fields: Fields) -> Json:
    """Delete the run's copy of a file that was added by mistake. Any answers to its texts stay."""
    with site.lock:
        file = chosen_file(site, site.ledger, fields)
        if not file.added_on or file.certificate or site.worker.job:
            raise InputError("Only an added file with no certificate can be removed, and not while the run is at work.")
        shutil.rmtree(Path(file.source).parent)
    return {}


def describe_file(site: Site, person: str, fields: Fields) -> Json:
    with site.folder.reading() as ledger:
        file = chosen_file(site, ledger, fields)
    return site.errands.result(fields, look_at, file.source, _expected(site, file.key == OWN))


def _expected(site: Site, is_own: bool) -> Expected:
    columns = site.ledger.state.columns
    stated = site.config.current().file_format()
    gold = list(site.task.gold_columns(columns["label"])) if columns["label"] else []
    return Expected([*columns["text"], *site.task.input_columns], gold, stated, is_own)


def _added(site: Site) -> list[Path]:
    return [path.resolve() for path in site.folder.uploads.glob("*/[!.]*")]


def _is_the_users(site: Site, path: Path) -> bool:
    """Say whether the user has named the file. A DataFrame is saved under a hash."""
    return bool(path.name) and path.parent != site.folder.tables.resolve()


def _key_of(site: Site, path: Path) -> str:
    """Give a key that stays the same when the run's folder is moved with the file in it."""
    home = site.folder.path.resolve()
    place = path.resolve()
    return content_id(str(place.relative_to(home) if place.is_relative_to(home) else place))[-10:]


def _safe_name(name: str) -> str:
    path = Path(_NOT_IN_A_NAME.sub("_", name).strip(" .") or "file")
    return path.stem[:_LONGEST_STEM] + path.suffix[:_LONGEST_SUFFIX]


def _begin(site: Site, name: str) -> Path:
    if len(_added(site)) >= MOST_FILES:
        raise InputError(f"{MOST_FILES} files have been added to this run, which is the limit.")
    shutil.rmtree(site.folder.page_upload, ignore_errors=True)
    folder = site.folder.page_upload / secrets.token_hex(8)
    folder.mkdir(parents=True)
    return folder / name


def _arrived(site: Site, fields: Fields, size: int) -> Path:
    """Find the file of a request's token, of which so many bytes must be there."""
    token = field(fields, "token", str)
    path = next((path for path in site.folder.page_upload.glob("*/*") if path.parent.name == token), None)
    if path is None or path.stat().st_size != size:
        raise InputError(_BEGIN_AGAIN)
    return path.resolve()


ROUTES = Routes(
    for_the_expert={
        "POST upload": upload,
        "POST add_file": add_file,
        "POST remove_file": remove_file,
        "POST describe_file": describe_file,
    }
)
