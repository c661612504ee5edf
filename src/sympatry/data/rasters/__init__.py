"""Grids, and the lazy `stacks` of values on them that layers are made of."""
