"""What a learner has saved, and how it is carried into a later release."""
