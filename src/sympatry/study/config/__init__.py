"""A study's file, and the sections that it may hold."""
