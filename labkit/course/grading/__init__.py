"""From an attempt to a mark: the course's records, the workers, and nbgrader's autograde step."""
