"""The problem: a reference in NumPy, the shapes to test, and the work that is timed. Students get this file."""

import numpy as np

from labkit.labs import KernelExercise, Lab


class Squares(KernelExercise):
    subject = "squares"  # the kernel that the student writes
    launcher = "launch_squares"  # it is called with the inputs, and then the outputs
    visible = (1, 100, 1000)  # easiest first. A shape is whatever `inputs` takes
    hidden = (777, 4099)  # their data comes from the course's secret seed
    timed = (65_536,)
    timed_work = "65,536 numbers"

    def inputs(self, random, shape):
        return [random.uniform(-1, 1, shape).astype(np.float32)]

    def reference(self, x):
        return x * x


LAB = Lab("squaring an array, first rightly and then fast", [Squares()], device="caslab", hours=1)
