# Every emulator that the docker runner uses. orch builds this image when it first needs it.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends qemu-user qemu-system-arm bochs bochs-term \
    && rm -rf /var/lib/apt/lists/*
USER 65534:65534
