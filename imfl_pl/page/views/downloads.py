"""The files that the Results view offers. None is served unless it is of the run as it stands."""

import mimetypes
from pathlib import Path

from starlette.responses import FileResponse, PlainTextResponse, Response

from imfl_pl.errors import InputError, plainly
from imfl_pl.label_files.export import export_labels
from imfl_pl.ledger.freshness import changes_since, standing_evaluation
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.page.handlers import Fields
from imfl_pl.page.site import Site
from imfl_pl.page.views.files import OWN, FileToCertify, chosen_file

_NOT_MADE = "That file has not been made yet, or is out of date. Go back to Results and make it."
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'"


def download(site: Site, person: str, fields: Fields) -> Response:
    """Serve a file. A browser comes here by a link and shows the reply itself, so a refusal is in words."""
    name = fields.get("file", "")
    try:
        if name == "certify":
            return _certified(site, fields)
        return _written_now(site, name) if name in ("labels", "answers") else _made_earlier(site, name)
    except InputError as error:
        return PlainTextResponse(plainly(error), 400)


def current_files(site: Site, ledger: Ledger) -> list[str]:
    """Name the downloads that have been made, and that are still of the run as it stands."""
    results = {
        "predict": ledger.outputs.of("predict").download,
        "model": ledger.outputs.of("model").download,
        "certify": ledger.last_certificate(),
    }
    stamps = {name: one.basis.file for name, one in results.items() if one and not changes_since(one, ledger)}
    evaluation = standing_evaluation(ledger)
    if evaluation:
        stamps["evaluate"] = evaluation.page
    files = site.files()
    return [name for name, stamp in stamps.items() if _lies_at(stamp, files[name], ledger)]


def is_served(file: FileToCertify, ledger: Ledger) -> bool:
    """Say whether the page has written the file with its labels, under a certificate that still holds."""
    saved = file.certificate
    return bool(saved and _lies_at(saved.basis.file, file.output, ledger) and not changes_since(saved, ledger))


def _lies_at(stamp: Stamp | None, path: Path, ledger: Ledger) -> bool:
    return bool(stamp and stamp.place(ledger.home) == path.resolve() and stamp.state(ledger.home) == "same")


def state_of_the_users_file(ledger: Ledger) -> str:
    """Say whether the file of texts is the `same` as the run last read, `edited` or `gone`."""
    stamp = ledger.state.pool_file
    return stamp.state(ledger.home) if stamp else "same"


def _written_now(site: Site, name: str) -> Response:
    path = site.files()[name]
    if name == "answers":
        export_labels(site.folder.path, path, answers=True)
    else:  # the labels are never held back because the user's own columns cannot be had
        export_labels(site.folder.path, path, all_rows=state_of_the_users_file(site.ledger) == "same")
    # Another request may replace the file, and a `FileResponse` opens it only after it has stated its length.
    attached = {"content-disposition": f'attachment; filename="{path.name}"'}
    return Response(path.read_bytes(), headers=attached, media_type=mimetypes.guess_type(path)[0])


def _certified(site: Site, fields: Fields) -> Response:
    with site.folder.reading() as ledger, ledger.snapshot():
        file = chosen_file(site, ledger, fields)
        if not is_served(file, ledger):
            raise InputError(_NOT_MADE)
    name = file.output.name if file.key == OWN else f"{Path(file.name).stem}-final{file.output.suffix}"
    return FileResponse(file.output, filename=name)


def _made_earlier(site: Site, name: str) -> Response:
    with site.folder.reading() as ledger, ledger.snapshot():
        if name not in current_files(site, ledger):
            raise InputError(_NOT_MADE)
    path = site.files()[name]
    if name == "evaluate":
        return FileResponse(path, headers={"content-security-policy": _REPORT_POLICY})
    return FileResponse(path, filename=path.name)
