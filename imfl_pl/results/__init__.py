"""What a user takes from a run, and the corrections that they bring back."""
