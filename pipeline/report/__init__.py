"""Results in; tables, figures and a page out."""
