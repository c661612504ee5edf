"""The file itself: its manifest, format and checksum."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sympatry import __version__
from sympatry.core.errors import InputError
from sympatry.core.files import PathLike, whole_file
from sympatry.core.storage.members import Allowance

FORMAT_VERSION = 2
_MANIFEST = "model.json"


def save(model: object, path: PathLike) -> None:
    """Save a model or a result. The same object always gives the same bytes."""
    from sympatry.core.storage.values import Encoder  # imports scikit-learn, which is slow

    encoder = Encoder()
    try:
        content = {"value": encoder.encode(model), "versions": encoder.versions}
    except InputError as refusal:
        raise InputError(f"This model cannot be saved: {refusal}.") from None
    manifest = {"format": FORMAT_VERSION, "written_by": __version__, "content": content}
    manifest["sha256"] = _digest(content, encoder.members.values())
    members = encoder.members | {_MANIFEST: json.dumps(manifest).encode()}
    with whole_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)


def load(path: PathLike) -> Any:
    """Open what `save` wrote. Nothing in the file is run, fetched or written anywhere."""
    if not Path(path).is_file():
        raise InputError(f"There is no saved model at {path}.")
    try:
        return _opened(Path(path))
    except InputError as refusal:
        raise InputError(f"Cannot open {path}: {str(refusal).rstrip('.')}.") from None
    except Exception as fault:  # damage can surface in zip, JSON, NumPy or pandas, as any type
        raise InputError(
            f"{path} is not a saved sympatry model, or it is damaged ({fault}). "
            "Saved models are the .sympatry files in a results folder's models/."
        ) from fault


def _opened(path: Path) -> object:
    from sympatry.core.storage.values import Decoder

    allowance = Allowance(path)
    members = allowance.unpack(path)
    manifest = json.loads(members.pop(_MANIFEST))
    content = manifest["content"]
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(
            f"it has format {manifest['format']}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade sympatry"
        )
    # An edited model would fail in the middle of a map, or give a wrong one.
    if manifest.get("sha256") != _digest(content, members.values()):
        raise InputError("it is damaged, or was changed after it was saved. Fit it again")
    if manifest["format"] == 1:
        content = {"value": content, "versions": {}}  # every class at version 1
    return Decoder(members, content["versions"], allowance).decode(content["value"])


def _digest(content: object, members: Iterable[bytes]) -> str:
    """A checksum that does not depend on the members' order or on the manifest's spacing."""
    parts = sorted(hashlib.sha256(data).hexdigest() for data in members)
    return hashlib.sha256(json.dumps([content, parts], sort_keys=True).encode()).hexdigest()
