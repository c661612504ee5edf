"""Which figures a study draws, and their way into files and into the page."""

import re
from enum import IntEnum
from pathlib import Path

from markupsafe import Markup, escape

from sympatry.plot.style import Figure, styled
from sympatry.report.results import Results

MOST_ILLUSTRATED = 6
_PIXELS_PER_POINT = 1.62  # the figures' 8 points are then the page's 13 pixels


class Detail(IntEnum):
    """A figure takes a tenth of a second or more, which is as long as a species' fit."""

    NONE = 0
    BRIEF = 1  # a species' leading response curves
    USUAL = 2
    EVERY_MAP = 3


def detail_of(results: Results, species: str | None = None) -> Detail:
    """For one species' account, or for the parts about the whole study."""
    asked = results.run.get("figures", "auto")
    if asked == "none":
        return Detail.NONE
    if asked == "all" or (isinstance(asked, list) and species in asked):
        return Detail.EVERY_MAP
    is_one_of_many = species is not None and results.species_count > MOST_ILLUSTRATED
    return Detail.BRIEF if is_one_of_many else Detail.USUAL


def saved(figure: Figure, stem: Path, formats: list[str]) -> str:
    """Write a figure in each format, and give it as SVG."""
    with styled():
        figure.fix_layout()
        svg = figure.svg()
    stem.parent.mkdir(parents=True, exist_ok=True)
    for form in formats:
        path = stem.with_name(f"{stem.name}.{form}")
        if form == "svg":
            path.write_bytes(svg.encode())
        else:
            figure.save(path)
    return svg


def inline(svg: str, figure: Figure, prefix: str, description: str) -> Markup:
    """A figure's SVG as part of a page, where its ids must be unlike any other figure's."""
    body = svg[svg.index("</defs>") + len("</defs>") :]  # the first holds only a style for all
    used = set(re.findall(r'(?:url\(|href=")#([\w-]+)', body))

    def renamed(tag: re.Match[str]) -> str:
        kept = re.sub(r' id="([\w-]+)"', lambda found: found[0] * (found[1] in used), tag[0])
        return re.sub(r'( id="|url\(#|href="#)', rf"\g<1>{prefix}", " ".join(kept.split()))

    body = re.sub(r">\s+<", "><", re.sub(r"<[^>]+>", renamed, body))
    body = re.sub(r' d="[^"]*"', lambda path: re.sub(r"(?<=\.\d\d)\d+", "", path[0]), body)
    width, height = 72 * figure.get_size_inches()
    return Markup(
        f'<svg role="img" aria-label="{escape(description)}" viewBox="0 0 {width:g} {height:g}" '
        f'style="--width:{width * _PIXELS_PER_POINT:.0f}px" stroke-linejoin="round">{body}'
    )
