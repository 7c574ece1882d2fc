"""The subjects and scans of an MRI study: reading the participants table, and scoring predictions."""
