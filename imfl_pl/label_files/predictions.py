"""The columns by which a file of predictions is read back."""

PREDICTION = "prediction"
AS_PREDICTED = "exported_prediction"  # a copy of it, by which an import tells the edited rows from the others
