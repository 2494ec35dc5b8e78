"""Language models as readers: surprisal, test suites and reading times."""
