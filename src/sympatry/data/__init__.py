"""Records, layers and background: everything between users' files and an estimator's table."""

from sympatry.data.background import Background
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.data.records.records import Records
from sympatry.data.screening import Screening
from sympatry.data.survey import Survey

__all__ = ["Background", "Grid", "Layers", "Records", "Screening", "Survey"]
