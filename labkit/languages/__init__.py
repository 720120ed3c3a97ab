"""The kernel languages. Loading a file, reading an answer's cells and the cell magics all go through this table."""

from labkit.compiler import values
from labkit.compiler.language import LANGUAGES, PythonLanguage
from labkit.languages import bang, bang_c, cuda_c, numba_cuda, opencl_c

LANGUAGES += [bang.LANGUAGE, numba_cuda.LANGUAGE, bang_c.LANGUAGE, cuda_c.LANGUAGE, opencl_c.LANGUAGE]

for _language in LANGUAGES:
    for _name, _members in _language.modules.items() if isinstance(_language, PythonLanguage) else ():
        values.namespace(_name, _members)
