"""How good a student is: the figures from its marked predictions, in words and as a page."""
