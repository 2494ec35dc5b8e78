"""The ready studies, the making of a study, and its upgrade to this release."""
