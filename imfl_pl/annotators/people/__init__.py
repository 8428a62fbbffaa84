"""The ways in which people give labels."""
