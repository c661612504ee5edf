"""Named rasters on one grid, and the files and xarray objects that they are opened from."""
