"""The labelling page and its server, which loads without torch. The rounds run in another process."""
