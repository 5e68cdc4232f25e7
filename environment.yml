# conda env create -f environment.yml && conda activate tinyvllm && make course
# In this environment, `make` adds CuPy if it finds an NVIDIA GPU.
name: tinyvllm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - cxx-compiler
  - make
  - pip
  - pip:
      - -e .[course]
