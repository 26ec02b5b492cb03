# What .ci/run needs to start: Debian 12, the CUDA Toolkit and micromamba.
FROM debian:12
COPY --from=nvidia/cuda:13.0.0-devel-ubuntu24.04 /usr/local/cuda-13.0 /usr/local/cuda
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
ENV PATH=/usr/local/cuda/bin:$PATH
# The checkout is mounted, so it has another owner.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git \
    && git config --system safe.directory /ferry
WORKDIR /ferry
