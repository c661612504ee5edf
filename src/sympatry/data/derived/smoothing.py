"""Means weighted by a Gaussian or exponential kernel, by Fourier transform."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy import fft

from sympatry.core.geo import Floats
from sympatry.data.derived.discs import Globe, Plane
from sympatry.data.rasters.grid import Indices
from sympatry.data.rasters.stacks import Values

CUT_OFF = {"gaussian": 3, "exponential": 5}  # radii; the weight there is about 1% of the centre's
_NOISE = 1e-13  # of the block's largest value: what the transform leaves where the mean is 0


def cells_of(block: NDArray, rows: Indices, cols: Indices, length: int) -> NDArray:
    """Runs of `length` cells along rows, (runs, length)."""
    return sliding_window_view(block, length, axis=-1)[..., rows, cols, :]


class Smoother:
    """One block's transform, which all radii share."""

    def __init__(
        self,
        values: Values,
        surface: Plane | Globe,
        window: Window,
        rows: Indices,
        cols: Indices,
        length: int,
    ) -> None:
        self.surface, self.top = surface, int(window.row_off)
        self.rows, self.cols, self.length = rows, cols, length
        known = ~np.isnan(values)
        self.planes = np.stack([np.where(known, values, 0), known], dtype=np.float64)
        self.noise = _NOISE * np.abs(self.planes[0]).max()
        self.size = [fft.next_fast_len(side, real=True) for side in values.shape]
        self._spectra: NDArray[np.complex128] | None = None

    def mean(self, kernel: str, radius: float, reach: Indices) -> Floats:
        if self.surface.uniform:
            total, weight = self._on_plane(self._weights(kernel, radius, 0, reach[0]))
        else:
            total, weight = self._row_by_row(kernel, radius, reach)
        mean = total / weight
        return np.where(np.abs(mean) > self.noise, mean, 0)

    def _weights(self, kernel: str, radius: float, row: int, reach: Indices) -> Floats:
        down = np.arange(len(reach))[:, None] - len(reach) // 2
        side = max(int(reach.max()), 0)
        across = np.arange(-side, side + 1)
        scaled = self.surface.km(row, down, across) / radius
        within = np.abs(across) <= reach[:, None]
        if self.surface.period:
            within &= across <= (self.surface.period - 1) // 2
        return np.where(within, np.exp(-(scaled**2) / 2 if kernel == "gaussian" else -scaled), 0)

    def _on_plane(self, weights: Floats) -> Floats:
        down, across = (side // 2 for side in weights.shape)
        if len(self.rows) * self.length * weights.size < 20 * self.planes[0].size:
            return self._directly(weights, down, across)
        if self._spectra is None:
            self._spectra = fft.rfft2(self.planes, self.size)
        kernel = fft.fft(fft.rfft(weights, self.size[1]), self.size[0], axis=0)
        rows, place = np.unique(self.rows, return_inverse=True)
        columns = fft.ifft(self._spectra * kernel, axis=1, overwrite_x=True)
        smooth = fft.irfft(columns[:, rows + down], self.size[1])
        return cells_of(smooth, place, self.cols + across, self.length)

    def _directly(self, weights: Floats, down: int, across: int) -> Floats:
        """For few cells, or a small kernel, the plain sum is cheaper than a transform."""
        patches = sliding_window_view(self.planes, weights.shape, axis=(1, 2))
        sums = np.empty((2, len(self.rows), self.length))
        for run, (row, col) in enumerate(zip(self.rows - down, self.cols - across, strict=True)):
            sums[:, run] = np.einsum(
                "pcij,ij->pc", patches[:, row, col : col + self.length], weights
            )
        return sums

    def _row_by_row(self, kernel: str, radius: float, reach: Indices) -> Floats:
        if self._spectra is None:
            self._spectra = fft.rfft(self.planes, self.size[1])
        sums = np.empty((2, len(self.rows), self.length))
        down = reach.shape[1] // 2
        for row, own in zip(np.unique(self.rows), reach, strict=True):
            weights = self._weights(kernel, radius, self.top + row, own)
            near = self._spectra[:, row - down : row + down + 1]
            spectrum = np.einsum("pkf,kf->pf", near, fft.rfft(weights, self.size[1]))
            smooth = sliding_window_view(fft.irfft(spectrum, self.size[1]), self.length, axis=1)
            runs = self.rows == row
            sums[:, runs] = smooth[:, self.cols[runs] + weights.shape[1] // 2]
        return sums
