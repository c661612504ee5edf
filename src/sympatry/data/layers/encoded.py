"""A stack of numbers as a file or an array stores them."""

from functools import partial

import numpy as np
from rasterio.windows import Window

from sympatry.data.formats.fills import Decoder
from sympatry.data.rasters.sampling import transects
from sympatry.data.rasters.stacks import Bands, Numbers, Stored, Values


class Encoded(Stored):
    """A stack whose numbers, as `stored` gives them, need a decoder for each band."""

    decoders: dict[object, Decoder]

    def stored(self, bands: Bands, window: Window) -> Numbers:
        raise NotImplementedError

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
