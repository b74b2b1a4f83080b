"""The bootstrap, imputations and simulation studies."""
