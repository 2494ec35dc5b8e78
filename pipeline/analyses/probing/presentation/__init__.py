"""Turns the probes' tables of scores into findings, sections, methods and paper figures."""
