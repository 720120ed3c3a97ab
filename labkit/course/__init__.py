"""Labs in a standard nbgrader course, marked without running any student's Python."""

from labkit.course.examiner import Examiner

__all__ = ["Examiner"]
