"""``python -m labkit.course DIR`` makes a course folder."""

import argparse

from labkit.errors import LabkitError


def main() -> None:
    parser = argparse.ArgumentParser("python -m labkit.course", description="Make an nbgrader course of the labs.")
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder")
    folder = parser.parse_args().folder

    from labkit.course.folder import create_course

    try:
        course = create_course(folder)
    except LabkitError as error:
        raise SystemExit(str(error)) from None
    print(f"Made the course {course}")
    print("Choose the rubric and the edition in its labkit.toml, and keep secret-seed.txt from students.")
    print("Then, in that folder: nbgrader generate_assignment sbc-mlu")


if __name__ == "__main__":
    main()
