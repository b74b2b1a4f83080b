"""Problems whose units are groups of rows."""
