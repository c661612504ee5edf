"""A simulated peat bog survey of 54 plants at 56 sites, and 20 new sites to rank."""

from pathlib import Path

from sympatry.core.files import write_csv
from sympatry.simulate.bog import bog

STUDY = """\
seed = 1

[report]
title = "Common mosses that tell where rare bog plants grow"
simulated = true

# planted.csv lists the links that were built into the data. The analysis never sees it.
[predictor_species]
abundance = "cover.csv"
environment = "climate.csv"
traits = "traits.csv"
protocol = "nested"
splits = 1000
joint_splits = 10  # the joint model is slower, so it takes only the first few

# Which species should a field team record? By default the targets are the co-responsive species.
[predictor_species.survey]
k = 3

# Sites where only the three planted mosses were looked for.
[predictor_species.new_sites]
environment = "new_climate.csv"
observed = "new_cover.csv"
"""

_SURVEYED, _NEW = 56, 20


def write(folder: Path) -> None:
    data = bog(sites=_SURVEYED + _NEW, seed=4)
    tables = {
        "cover": data.abundance[:_SURVEYED],
        "climate": data.environment[:_SURVEYED],
        "traits": data.traits,
        "new_cover": data.abundance[_SURVEYED:][data.links["parent"].unique()],
        "new_climate": data.environment[_SURVEYED:],
        "planted": data.links.set_index("parent"),
    }
    for name, table in tables.items():
        write_csv(table.reset_index(), folder / f"{name}.csv")
