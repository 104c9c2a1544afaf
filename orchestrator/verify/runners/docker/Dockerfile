# Every emulator that the docker runner uses. orch builds this image when it first needs it.
FROM debian:bookworm-slim
# Debian's unicorn imports distutils, which comes with setuptools, but does not depend on it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        qemu-user qemu-system-arm bochs bochs-term python3-unicorn python3-setuptools \
    && rm -rf /var/lib/apt/lists/*
USER 65534:65534
