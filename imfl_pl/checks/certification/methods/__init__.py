"""The methods paragraph of a certificate. `paragraph.py` puts it together. It names no person and no folder."""
