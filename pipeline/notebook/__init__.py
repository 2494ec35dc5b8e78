"""The work behind `pipeline.api`: checking arguments, then the code that the stages run."""
