"""The report: one HTML page with no script, which loads nothing from elsewhere."""
