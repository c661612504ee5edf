"""What layers are called, and when two spellings mean the same layer."""

import re
from collections.abc import Iterable, Sequence

from sympatry.core.errors import InputError, listing, suggestion
from sympatry.data.rasters.moments import split_date

_PROVIDER = re.compile(r"(?:^|[_.-])wc2[._]\d|chelsa|worldclim", re.I)
_BIOCLIM = [
    re.compile(pattern, re.I)
    for pattern in (
        r"chelsa_bio10_(\d\d?)(?:_land)?$",  # version 1.2, where the 10 is a scale
        r"wc2[._]0_bio_[\d.]+[ms]_(\d\d)$",
        r"chelsa_bio_mon_.*\.nc_(\d\d?)_",
        r"(?<![a-z])bio[_ .]?(\d\d?)(?![\d]|\.\dm|[ms](?![a-z]))",
        r"_bioc?_.*\d{4}[-.]\d{4}_(\d\d?)$",
    )
]
_WORLDCLIM_1_FUTURE = re.compile(r"[a-z]{2}(?:26|45|60|85)bi[57]0(\d\d?)")
_BIOCLIM_FILE = re.compile(r"(?<![a-z])bio(?:c|clim)?(?![a-z\d])", re.I)
_UNNAMED = re.compile(r"(band|layer|lyr)[ _.]?\d*|", re.I)


def band_names(stem: str, descriptions: Sequence[str | None]) -> list[str]:
    """Each band's description, else the file's stem, numbered if there are several bands.

    >>> band_names("wc2.1_30s_bio_12", [None]), band_names("soil", [None, "clay"])
    (['bio12'], ['soil_1', 'clay'])
    """
    given = [(text or "").strip() for text in descriptions]
    if len(given) == 1:
        bioclim = _bioclim_name(stem, stem) or _bioclim_name(given[0], stem)
        return [bioclim or (stem if _UNNAMED.fullmatch(given[0]) else given[0])]
    whole_set = len(given) == 19 and _PROVIDER.search(stem) and _BIOCLIM_FILE.search(stem)
    names = []
    for number, text in enumerate(given, 1):
        if bioclim := _bioclim_name(text, stem):
            names.append(bioclim)
        elif whole_set:
            names.append(f"bio{number}")
        elif not text or given.count(text) == len(given):
            names.append(f"{text or stem}_{number}")
        else:
            names.append(text)
    return names


def _bioclim_name(text: str, stem: str) -> str | None:
    found = _WORLDCLIM_1_FUTURE.fullmatch(text)
    if _PROVIDER.search(text) or _PROVIDER.search(stem):
        found = next(filter(None, (pattern.search(text) for pattern in _BIOCLIM)), None)
    return f"bio{int(found[1])}" if found and 1 <= int(found[1]) <= 19 else None


def as_names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts bio2 before bio10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", text))]


def match(name: str, known: Iterable[str]) -> str | None:
    """The known name itself, or the only one that differs in case, separators or zero padding."""
    names = list(known)
    if name in names:
        return name
    alike = [other for other in names if _plain(other) == _plain(str(name))]
    return alike[0] if len(alike) == 1 else None


def resolve(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if (found := match(name, names)) is None:
        raise InputError(f"There is no layer named {name!r}. {suggestion(name, names)}")
    return found


def require_one_each(wanted: Sequence[str], layers: Sequence[str]) -> None:
    """Refuse a second spelling of a layer, which may have been meant to replace the first."""
    for name in set(layers) - set(wanted):
        if (meant := match(name, wanted)) in layers:
            raise InputError(
                f"Both {meant!r} and {name!r} could be the model's {meant!r}. Leave one out, or "
                "give the one that replaces the other as a scenario: with --scenario, or in "
                "Python with layers.updated."
            )


def paired(present: Sequence[str], scenario: Sequence[str]) -> dict[str, str]:
    """The present names that a scenario replaces, each with its spelling there."""
    spellings = {name: match(name, scenario) for name in present}
    pairs = {n: other for n, other in spellings.items() if other and match(other, present) == n}
    advice = "Layers are matched by name: give each file or band the name of the one it replaces."
    if not pairs:
        raise InputError(
            f"The scenario's layers ({listing(scenario)}) share no name with the present ones "
            f"({listing(present)}). {advice}"
        )
    for name in set(scenario) - set(pairs.values()):
        undated = split_date(name)
        if undated and (meant := match(undated[0], present)) and meant not in pairs:
            raise InputError(f"The scenario's {name!r} would leave {meant!r} as it is. {advice}")
    return pairs


def _plain(name: str) -> list[str | int]:
    parts = natural_order(name.casefold())
    return [re.sub(r"[\s_.-]", "", part) if isinstance(part, str) else part for part in parts]
