"""How much reading a guarantee on recall saves, and how often it fails. `docs/benchmarks/recall.md` has the results."""
