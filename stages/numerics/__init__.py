"""The mathematics of cleaning: plain functions on arrays, with no I/O."""
