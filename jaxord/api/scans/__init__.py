"""One model with each of many exposures, or for each of many outcomes."""
