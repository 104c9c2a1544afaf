# The docker runner's image, where the host has no static QEMU to make one from.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends qemu-user \
    && rm -rf /var/lib/apt/lists/*
USER 65534:65534
