name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Make room for the CUDA Toolkit
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Let the sanitizers find their address ranges
        run: sudo sysctl vm.mmap_rnd_bits=28
      - name: Build the image
        run: docker build --tag ferry-checks .ci
      # The tests of IPC and MPI share memory, and read each other's.
      - name: Run the checks
        run: docker run --rm --init --shm-size 4g --cap-add SYS_PTRACE --volume "$PWD:/ferry" ferry-checks .ci/run
