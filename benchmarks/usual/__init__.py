"""The usual ways to do the work, written as a competent user would."""
