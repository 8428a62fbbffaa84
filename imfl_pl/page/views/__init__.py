"""The requests of each view of the page, and what they reply."""
