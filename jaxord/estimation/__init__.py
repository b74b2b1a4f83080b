"""Data and a family in, a frozen `Estimate` out; its covariances and its refits."""
