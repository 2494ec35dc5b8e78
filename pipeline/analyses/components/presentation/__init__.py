"""Tables of scores to findings, sections, methods and paper figures."""
