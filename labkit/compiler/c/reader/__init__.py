"""The program that runs libclang and prints a translation unit as JSON.

It has a process of its own, because clang cannot be interrupted and a few lines of macros or templates can take all
of a computer's memory. It starts in a tenth of a second because it imports nothing else of labkit.
"""
