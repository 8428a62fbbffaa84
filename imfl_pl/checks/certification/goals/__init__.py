"""The things that a certificate can prove, one in each module. `base.py` says what the engine asks of them."""
