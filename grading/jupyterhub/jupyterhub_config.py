"""JupyterHub for one course, with a Unix user for each person. docs/instructor/platforms.md says how to set it up."""

import os
import pwd

INSTRUCTOR = "instructor"
STUDENTS_GROUP = "students"
COURSE = "my-course"  # in the instructor's home folder
STUDENTS_ENVIRONMENT = "/opt/labkit/students"  # has the wheel from a bundle
INSTRUCTORS_ENVIRONMENT = "/opt/labkit/instructor"  # has the whole of labkit, and only the instructor can read it

c = get_config()  # noqa: F821

# Put a proxy with TLS in front of this address.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"
c.JupyterHub.hub_bind_url = "http://127.0.0.1:8081"
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:8001"

c.Authenticator.allowed_users = {INSTRUCTOR}
c.PAMAuthenticator.allowed_groups = {STUDENTS_GROUP}
c.Spawner.start_timeout = c.Spawner.http_timeout = 300  # A whole class may start at the same moment.


def choose_environment(spawner):
    """It also refuses to start while others could read the user's work, the seed or the solutions."""
    teaches = spawner.user.name == INSTRUCTOR
    environment = INSTRUCTORS_ENVIRONMENT if teaches else STUDENTS_ENVIRONMENT
    home = pwd.getpwnam(spawner.user.name).pw_dir
    for folder in (home, INSTRUCTORS_ENVIRONMENT):
        if os.stat(folder).st_mode & 0o077:
            raise PermissionError(f"Other users can open {folder}. Run: chmod 700 {folder}")
    spawner.cmd = [f"{environment}/bin/jupyterhub-singleuser"]
    spawner.environment["PATH"] = f"{environment}/bin:/usr/bin:/bin"
    if teaches:
        # Formgrader reads the course's nbgrader_config.py from the folder in which the server starts. It opens as a
        # page of its own, because the hub forbids the frame in which JupyterLab would show it.
        spawner.notebook_dir = os.path.join(home, COURSE)
        spawner.cmd = ["env", f"--chdir={spawner.notebook_dir}", *spawner.cmd]
        spawner.default_url = "/formgrader"


c.Spawner.pre_spawn_hook = choose_environment
