# From the project's root: docker build --file packaging/docker/Dockerfile --tag errand .
FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked && cp target/release/errand /errand

FROM debian:trixie-slim
# Debian drops superseded versions, so a pin would break the build at the next security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates chromium-headless-shell curl \
        fonts-liberation fonts-noto-cjk fonts-noto-color-emoji git jq libnss3-tools poppler-utils python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data errand \
    && install -d -m 700 -o errand -g errand /data
COPY --from=build /errand /usr/local/bin/errand
USER 10001:10001
ENV ERRAND_LISTEN=0.0.0.0:8787 ERRAND_DATA=/data MALLOC_ARENA_MAX=4
VOLUME /data
EXPOSE 8787
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8787/healthz"]
ENTRYPOINT ["errand"]
CMD ["serve"]
