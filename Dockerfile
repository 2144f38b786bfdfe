FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p precast

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --system --gid 999 precast \
    && useradd --system --uid 999 --gid 999 precast \
    && install -d -o precast -m 0700 /data
COPY --from=build /src/target/release/precast /usr/local/bin/
# Numeric, so that Kubernetes can verify runAsNonRoot. Existing volumes belong to this id.
USER 999:999
ENV PRECAST_DATA=/data PRECAST_LISTEN=0.0.0.0:8000
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["precast"]
CMD ["serve"]
