"""For everyone on the hub. It goes into etc/jupyter/ of both environments."""

c = get_config()  # noqa: F821

c.Exchange.root = "/srv/nbgrader/exchange"
c.CourseDirectory.course_id = "labkit"
c.Execute.timeout = 600  # Validate runs the whole notebook, and nbgrader's 30 s for a cell is too short.
