"""A stack of numbers as a file or an array stores them."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np
from affine import Affine
from rasterio.windows import Window

from sympatry.core.errors import InputError
from sympatry.data.formats.fills import Decoder
from sympatry.data.rasters.grid import CRSLike, Grid, extent_of
from sympatry.data.rasters.sampling import transects
from sympatry.data.rasters.stacks import Bands, Numbers, Stored, Values


class Encoded(Stored):
    """A stack whose numbers, as `stored` gives them, need a decoder for each band."""

    decoders: dict[object, Decoder]

    def __init__(self, transform: Affine, shape: Sequence[int], crs: CRSLike, name: object) -> None:
        height, width = shape
        west = min(transform.c, transform.c + transform.a * width)
        north = max(transform.f, transform.f + transform.e * height)
        north_up = Affine(abs(transform.a), 0, west, 0, -abs(transform.e), north)
        self.grid = grid = Grid(crs, north_up, width, height)
        self.steps = (1 if transform.e < 0 else -1), (1 if transform.a > 0 else -1)
        if grid.is_geographic and not grid.fits_degrees:
            raise InputError(
                f"{name} says that it is in degrees, but lies on {grid}. Save it with its true CRS."
            )

    @abstractmethod
    def unturned(self, bands: Bands, window: Window) -> Numbers:
        """A window of the array, whose rows may start in the south and columns in the east."""

    def stored(self, bands: Bands, window: Window) -> Numbers:
        (top, left, height, width), (down, across) = extent_of(window), self.steps
        top = top if down > 0 else self.grid.height - top - height
        left = left if across > 0 else self.grid.width - left - width
        return self.unturned(bands, Window(left, top, width, height))[:, ::down, ::across]

    def read_inside(self, bands: Bands, window: Window) -> Values:
        return self.decoded(bands, self.stored(bands, window))

    def decoded(self, bands: Bands, stored: Numbers) -> Values:
        in_place = stored.dtype == np.float32 and stored.flags.c_contiguous
        values = stored.view(np.float32) if in_place else np.empty(stored.shape, np.float32)
        for place, band in enumerate(bands):
            values[place] = self.decoders[band].decode(stored[place], partial(self.survey, band))
        return values

    def survey(self, band: object) -> Numbers:
        windows = transects(self.grid.whole, 64)
        return np.concatenate([self.stored([band], window).ravel() for window in windows])
