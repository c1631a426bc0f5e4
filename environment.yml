# From the root of a clone: micromamba create -f environment.yml
name: overflow-workbook
channels:
  - conda-forge
dependencies:
  - python=3.12
  - ipywidgets>=7.7
  - jupyterlab>=4.4
  - matplotlib-base>=3.9
  - myst-nb>=1.3,<2
  - nbval=0.11.0
  - numpy>=2
  - pillow
  - psutil
  - pytorch-cpu>=2.11
  - sphinx>=8.2,<10
  - sphinx-book-theme>=1.1.4,<2
  - pip
  - pip:
      # The package, and through it what conda-forge lacks: the compiler, NVRTC, TVM and Triton.
      - --editable .[tvm,triton]
      - wgpu>=0.33,<0.34
