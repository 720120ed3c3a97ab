"""Taking in students and their work: rosters, downloads from a platform, and nbgrader's exchange."""
