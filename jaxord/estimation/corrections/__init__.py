"""How far large-sample standard errors can be trusted on the data at hand."""
