"""Which properties of a species explain how much the network helps it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sympatry.analysis.predictor_species.inputs import GivenTable, as_source
from sympatry.analysis.predictor_species.settings import Settings
from sympatry.core.geo import Floats
from sympatry.core.wording import count
from sympatry.data.community import traits_of

PROPERTIES = ["occupancy", "eglm_auc", "mean_abundance", "parents", "topological_importance"]
MIN_SPECIES = 10


def read_traits(
    source: GivenTable | None, species: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The traits of `species`, from a table with a row per species, and notes on any gaps."""
    if source is None:
        return pd.DataFrame(index=list(species)), []
    traits, notes = traits_of(species, as_source(source))
    return traits.rename(columns={name: f"{name} (trait)" for name in PROPERTIES}), notes


def property_importance(
    species: pd.DataFrame, traits: pd.DataFrame, settings: Settings
) -> tuple[pd.DataFrame, list[str]]:
    """Each property's share, in percent, of what boosted trees explain of the species' ΔAUC."""
    from sklearn.ensemble import GradientBoostingRegressor

    table = species.set_index("species").dropna(subset="gain").sort_index()
    if len(table) < MIN_SPECIES or np.ptp(table["gain"]) == 0:
        reason = "the network changed no species' AUC"
        if len(table) < MIN_SPECIES:
            reason = f"only {count(len(table), 'species')} could be scored"
        empty = pd.DataFrame(columns=["property", "importance", "correlation"])
        return empty, [f"The species' properties were not ranked, because {reason}."]
    properties = pd.concat(
        [table[PROPERTIES], _main_genus(table.index), traits.loc[table.index]], axis=1
    )
    coded = [_coded(column) for _, column in properties.items()]
    trees = GradientBoostingRegressor(
        n_estimators=settings.trees,
        learning_rate=0.01,
        max_depth=2,
        min_samples_leaf=max(2, len(table) // 20),
        subsample=0.75,
        random_state=settings.seed % 2**32,
    ).fit(np.hstack(coded), table["gain"].to_numpy())
    owner = np.repeat(np.arange(len(coded)), [block.shape[1] for block in coded])
    ranked = pd.DataFrame(
        {
            "property": properties.columns,
            "importance": 100 * np.bincount(owner, trees.feature_importances_),
            "correlation": [_direction(column, table["gain"]) for _, column in properties.items()],
        }
    )
    return ranked.sort_values("importance", ascending=False, kind="stable", ignore_index=True), []


def _main_genus(names: pd.Index) -> pd.DataFrame:
    """The paper's sixth property, Sphagnum or not: whether a species is in the largest genus."""
    genus = pd.Series(names, names).str.extract(r"^([^\W\d_]+)[ _.]", expand=False)
    sizes = genus.value_counts().sort_index()
    if sizes.empty or not 3 <= sizes.max() < len(names):
        return pd.DataFrame(index=names)
    return (genus == sizes.idxmax()).astype(float).to_frame(f"genus {sizes.idxmax()}")


def _coded(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        typical = column.median() if column.notna().any() else 0.0
        return column.fillna(typical).to_numpy(float)[:, None]
    return pd.get_dummies(column, dummy_na=True).to_numpy(float)


def _direction(column: pd.Series, gain: pd.Series) -> float:
    """Spearman's correlation, which tells the way that a numeric property acts."""
    if not pd.api.types.is_numeric_dtype(column):
        return np.nan
    return float(pd.concat([column, gain], axis=1).corr("spearman").iloc[0, 1])
