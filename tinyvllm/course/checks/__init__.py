"""The checks of the exercises. Module nNN_* holds the EXERCISES of notebook NN."""
