"""Writing maps as Cloud Optimized GeoTIFFs, window by window, whole or not at all."""

from sympatry.data.geotiff.writer import NODATA, TILE, MapWriter, join_maps, side_file

__all__ = ["NODATA", "TILE", "MapWriter", "join_maps", "side_file"]
