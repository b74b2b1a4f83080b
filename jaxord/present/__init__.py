"""What a person reads or looks at: summaries, tables, plots and the report."""
