"""What a fitted community found, as tidy tables."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from sympatry.core.errors import listing
from sympatry.core.notes import Code, note
from sympatry.core.tables import Tables, merged
from sympatry.data.places import Points
from sympatry.data.survey import Survey
from sympatry.maps.projection import EVERY_SPECIES
from sympatry.models.community.posteriors import Posteriors
from sympatry.models.community.priors import scale_in_words
from sympatry.models.pooling import pooled
from sympatry.network import compare_edges

_MOST_INFLUENCE_PLACES = 3_000  # the network is solved again for every parent


def community_tables(
    model: Posteriors, survey: Survey, known: pd.DataFrame | None, learning: Mapping[str, object]
) -> Tables:
    """`learning` holds the settings by which the main network was learned, if it was."""
    places = _typical_places(model, survey)
    networks = _networks(model, survey, learning)
    if known is not None:
        networks["known_edges"] = known["child"].isin(model.species_).sum()
    tables = {
        "networks": networks,
        "network_edges": _edges(model, known, places),
        "what_if": _what_if(model, places),
    }
    if model.paper_gains_ is not None:
        tables["paper_gains"] = model.paper_gains_
    return merged([tables, *_notes(model, survey)])


def _typical_places(model: Posteriors, survey: Survey) -> Points:
    """Points of the study area, drawn by area; without layers, the places that were sampled."""
    if survey.environment.layers is not None:
        return survey.random_background()
    return pooled([model.sample(survey, name) for name in model.species_])[0]


def _networks(model: Posteriors, survey: Survey, learning: Mapping[str, object]) -> pd.DataFrame:
    scales = {scale_in_words(prior, survey.records.kind) for prior in model.baseline_.leaves()}
    rows = []
    for label, network in model.networks_.items():
        local = (model.local or {}).get(label)
        error = network.standard_error(model.species_)
        row: dict[str, object] = {
            "species": EVERY_SPECIES,
            "network": label,
            "regional": local is not None and local.region is not None,
            "scenarios": ", ".join(local.scenarios) if local else "",
            "edges": len(network.edges),
            "rule": network.rule,
            "prior_scale": " and ".join(sorted(scales)),
            "protocol": model.protocol,
            "fitted": "z" in model.edges_,
            "inference": "sampled" if error else "exact",
            "standard_error": error,
            "learned": bool(learning) and local is None,
        }
        rows.append({**row, **learning} if row["learned"] else row)
    return pd.DataFrame(rows)


def _edges(model: Posteriors, known: pd.DataFrame | None, places: Points) -> pd.DataFrame:
    """Every edge with its fate; for those kept, how far the parent moves the child."""
    priors = pd.DataFrame(model.all_priors(places))
    tables = [model.edges_.iloc[:0]]
    for label, edges in model.edges_.groupby("network", sort=False):
        local = (model.local or {}).get(str(label))
        inside = priors if local is None else priors[local.covers(places, model.crs_)]
        inside = inside.iloc[:: 1 + len(inside) // _MOST_INFLUENCE_PLACES]
        edges = edges.merge(model.networks_[str(label)].influence(inside), how="left")
        tables.append(edges if known is None else compare_edges(edges, known))
    edges = pd.concat(tables, ignore_index=True)
    return edges.assign(species=edges["child"])


def _what_if(model: Posteriors, places: Points) -> pd.DataFrame:
    rows = []
    now = model.suitability(places)
    for event, changes in model.what_if_changes(places):
        for name, change in changes.items():
            known = np.isfinite(change)
            if known.any() and (before := now[name][known].mean()) > 0:
                shift = change[known].mean()
                rows.append((name, str(event), before, before + shift, 100 * shift / before))
    return pd.DataFrame(rows, columns=["species", "event", "before", "after", "change_percent"])


def _notes(model: Posteriors, survey: Survey) -> Iterator[Tables]:
    for name, why in model.baseline_.failures_.items():
        yield note(Code.FIT_FAILED, why, name)
    for why in model.ancestors_.failures_.values():
        yield note(Code.EDGES_LEFT_OUT, f"{why} Its edges were left out.", EVERY_SPECIES)
    if others := [name for name in survey.records.species if name not in model.species_]:
        yield note(
            Code.NOT_FOCAL,
            f"{len(others):,} species are not focal, so they can act on others but have no maps or "
            f"scores of their own: {listing(others, 5)}.",
            EVERY_SPECIES,
        )
    for name, state in model.events_:
        if not model.below([name]):
            event = "arrival" if state else "loss"
            text = f"The {event} of {name} would reach no focal species by any edge in effect."
            yield note(Code.EVENT_WITHOUT_EFFECT, text, EVERY_SPECIES)
