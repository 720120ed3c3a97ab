"""Without a file of this name, nbgrader warns each time that `labkit lab` starts. A student needs no settings."""
