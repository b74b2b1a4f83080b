"""Covariances, and the tests and degrees of freedom that go with each kind."""
