"""The study file that `sympatry fit` writes, so that a first run needs none."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from sympatry.core.errors import InputError
from sympatry.core.files import shown_from
from sympatry.study.config.study_file import StudyFile
from sympatry.study.events import Monitor, Outcome
from sympatry.study.results.freshness import digest
from sympatry.study.study import read_and_run


def fit(
    out: Path,
    records: Path,
    layers: Sequence[Path],
    scenarios: Mapping[str, Sequence[Path]],
    categorical: Sequence[str],
    jobs: int | None,
    monitor: Monitor,
    **record_keys: object,
) -> Outcome:
    """Write `out/study.toml` if its inputs are sound, and run it into `out`."""
    folder = out.resolve()

    def paths(files: Sequence[Path]) -> list[str]:
        return [shown_from(folder, file.parent.resolve() / file.name) for file in files]

    given = {key: value for key, value in record_keys.items() if value}
    sections = {
        "seed": 1,
        "records": {"file": paths([records])[0], **given},
        "layers": {"files": paths(layers), "categorical": list(categorical)},
        "scenarios": {name: paths(files) for name, files in scenarios.items()},
        "validation": {"method": "blocks", "folds": 5},
        "models": {"maxent": {"kind": "maxent", "tune": False}},
    }
    study = StudyFile({name: section for name, section in sections.items() if section}, folder)
    return read_and_run(study, folder, jobs, None, monitor, partial(_saved, study))


def _saved(study: StudyFile) -> StudyFile:
    path = study.folder / "study.toml"
    if path.exists() and (old := StudyFile.read(path).text) != _signed(old.partition("\n\n")[2]):
        raise InputError(
            f"{path} holds a study of your own, which this would replace. Run that with "
            "`sympatry run`, or choose another --out."
        )
    return study.rewritten(_signed(study.text).encode()).write(path)


def _signed(study: str) -> str:
    """The checksum tells a file that we may write again from one that the user has edited."""
    advice = "Edit it, then: sympatry run study.toml --out ."
    return f"# Written by `sympatry fit` ({digest(study)[:8]}). {advice}\n\n{study}"
