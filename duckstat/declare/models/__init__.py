"""What all kinds of model share: the model frame, the list of kinds, and ways to score."""
