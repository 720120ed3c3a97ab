c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "labkit"
# Your own nbgrader settings go here, for example:
# c.Exchange.root = "/srv/nbgrader/exchange"

# Keep these lines last. They mark the labs without running students' Python, and leave other assignments alone.
from labkit.course.config import configure  # noqa: E402

configure(c)
