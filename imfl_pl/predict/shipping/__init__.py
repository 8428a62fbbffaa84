"""A student as a folder that needs neither this package, torch nor the run."""
