# From the top of the checkout: conda env create -f environment.yml
# The packages come from pip, at the pins of pyproject.toml, because conda-forge's TensorFlow and nbgrader are older.
name: labkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - .
