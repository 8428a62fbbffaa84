"""What a run folder records, and what can be read from that alone. It loads without torch."""
