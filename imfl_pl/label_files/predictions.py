"""The columns by which a file of predictions is read back."""

PREDICTION = "prediction"
AS_PREDICTED = "exported_prediction"  # a copy of it, by which an import tells the edited rows from the others
NO_PREDICTION = "(no prediction)"  # the copy of an empty one, which must not look like a copy that has been cleared
