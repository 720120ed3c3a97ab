"""From a typed subset of Python to the IR that the machines execute.

This package is the trust boundary: it reads students' text and never runs it. It does not call ``eval``
or ``exec``, follows no import, and keeps to the bounds in `limits`.

    cells, syntax     text -> syntax tree
    module, live      what a global name means, in an answer or in a running program
    expressions, statements, joins, operators, library
                      syntax tree -> IR, through a `Builder` and a machine's `Dialect`
    ssa               where paths meet, for this front end and for C's
    passes, verifier  IR -> IR, and the check of its rules
    language, wording what a kernel language gives
"""
