"""The process that watches a job. It runs every stage, and alone writes the recording."""
