"""From C to the IR that the machines execute: what BANG C and OpenCL C have in common.

sources       a file and the headers that it names
parsing       text -> tree, by running `reader` in a process that can see no other file
messages      clang's errors, as sentences that say what to do
tree          C's types, and the few kinds of node that are left after clang
operators, places, flow, expressions, statements
              tree -> IR, through a `Builder` and a machine's `Target`
functions     a C function as Python launches or calls it
notebooks     cells of C, live and in an answer that is only read
"""
