"""What a fitted level adds to the results folder."""

import pandas as pd

from sympatry.core.notes import Code, note
from sympatry.core.tables import Tables, merged
from sympatry.data.places import name_of
from sympatry.data.survey import Survey
from sympatry.evaluate.metrics import MAXSSS, threshold_scores
from sympatry.formula import formula_variables
from sympatry.models.chain import paper
from sympatry.models.chain.interactions import interaction_tables
from sympatry.models.chain.upper import LevelModel
from sympatry.models.thresholds import split_predictions


def chain_tables(chain: LevelModel, survey: Survey) -> Tables:
    parts = [{"levels": pd.DataFrame([_summary(chain, survey)])}]
    if chain.protocol == "paper":
        parts.append(note(Code.PAPER_PROTOCOL, paper.NOTE))
    if chain.approach == "post-hoc" and chain.above_:
        return merged(parts)
    (species,), predictors = chain.species_, chain.used_predictors()
    own = chain.model_.tables(chain.training(survey))
    parts += [own, {"level_contributions": _contributions(chain, own)}]
    if "predictors" not in set(own.get("settings", {"setting": ()})["setting"]):
        names = ", ".join(map(name_of, predictors))
        parts.append({"settings": pd.DataFrame({"setting": ["predictors"], "value": names})})
    if chain.approach == "sequential" and "response_curves" in own:
        upper = chain.above_[0].name if chain.above_ else None
        sample = chain.sample(survey, species)
        parts.append(interaction_tables(chain.model_.model_, predictors, sample, upper))
    if chain.approach == "sequential":
        parts += [note(Code.UPPER_MAP_UNUSED, text) for text in _unused_map(chain)]
        table = chain.survey(survey).records.table
        rows = table.loc[table["species"] == species, ["row", "reason"]]
        parts.append({"level_records": rows.assign(used=rows["reason"] == "")})
    return merged(parts)


def _unused_map(chain: LevelModel) -> list[str]:
    formula = getattr(chain.model_.model_.needs().estimator, "formula", None)
    return [
        f"The formula does not name {upper.name}, so the level above has no effect on this one."
        for upper in chain.above_
        if formula and upper.name not in formula_variables(formula, [upper.name])
    ]


def _summary(chain: LevelModel, survey: Survey) -> dict[str, object]:
    """The level's size, and the paper's figures of its range on the training data."""
    (species,), level = chain.species_, chain.lineage[-1]
    sample = chain.sample(survey, species)
    row: dict[str, object] = {
        "level": level.name,
        "under": level.under or "",
        "approach": chain.approach,
        "protocol": chain.protocol,
        "cell_km": float(f"{chain.grid_.cell_km:.3g}"),
        "records": int(sample.is_record.sum()),
        "background": int((~sample.is_record).sum()),
    }
    if cuts := chain.thresholds_.get(species):
        scores = threshold_scores(*split_predictions(chain, sample, species), cuts)
        row["threshold"] = cuts[MAXSSS]
        row["training_true_presence"] = scores["sensitivity"]
        row["training_true_absence"] = scores["specificity"]
        row["training_binomial_p"] = scores["binomial_p"]
    return row


def _contributions(chain: LevelModel, tables: Tables) -> pd.DataFrame:
    """Each predictor's percent, and its percent of what the upper map leaves."""
    importance = tables.get("importance", pd.DataFrame(columns=["measure"]))
    measure = "contribution" if "contribution" in set(importance["measure"]) else "permutation"
    if not len(rows := importance[importance["measure"] == measure]):
        return pd.DataFrame()
    local = rows["value"].where(~rows["predictor"].isin([upper.name for upper in chain.above_]))
    return pd.DataFrame(
        {
            "predictor": rows["predictor"],
            "radius_km": rows["predictor"].map(chain.model_.radii_),
            "measure": measure,
            "percent": rows["value"],
            "rescaled_percent": 100 * local / (local.sum() or 1),
        }
    )
