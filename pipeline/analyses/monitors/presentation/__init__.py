"""How the report shows monitors."""
