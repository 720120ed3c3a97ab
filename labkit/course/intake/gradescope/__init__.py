"""Gradescope's autograder: `package` writes its zip, and `results` is what runs there."""
