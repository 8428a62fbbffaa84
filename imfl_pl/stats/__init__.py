"""Intervals, thresholds and the guarantee on a whole file: arrays in, arrays out."""
