"""Where a run stands and what it advises, read from its ledger alone. It loads without torch."""
