"""What each student makes of the same labels, and how fast the exported model is."""
