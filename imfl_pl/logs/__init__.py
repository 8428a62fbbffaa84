"""One run in each logger, however many Trainers and processes it takes."""
