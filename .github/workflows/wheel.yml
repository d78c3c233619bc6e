name: Wheel

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # The wheel runs where the C library is at least as new as it is here.
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git make zstd python3-pip
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: wheel-${{ hashFiles('Makefile', 'pyproject.toml', '**/CMakeLists.txt') }}
      - name: Install nvcc and NCCL
        run: |
          python3 -m pip install --quiet --target /opt/cuda 'cuda-toolkit[nvcc,cccl,cudart]==13.0.*' nvidia-nccl-cu13
          ln -s lib /opt/cuda/nvidia/cu13/lib64
          ln -s libcudart.so.13 /opt/cuda/nvidia/cu13/lib/libcudart.so
      - run: make wheel
        env:
          CUDACXX: /opt/cuda/nvidia/cu13/bin/nvcc
          CMAKE_PREFIX_PATH: /opt/cuda/nvidia/nccl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl

  test:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.10", "3.13"]
    # It has no compiler, and none of the libraries that the build used.
    container: python:${{ matrix.python }}-slim
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - run: pip install --quiet pytest && SPMDCHECK_WHEEL=$(echo dist/*.whl) pytest tests/package/test_wheel.py

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
