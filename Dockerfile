FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# tini reaps what the shell tool and MCP servers leave behind; tzdata is for `timezone`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bash ca-certificates git procps tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home portunus \
    && install -d -m 700 -o portunus -g portunus /data /data/skills /data/workspaces
COPY --from=build /out/bin/portunus /usr/local/bin/portunus
USER 10001
ENV PORTUNUS_HOME=/data
VOLUME /data
WORKDIR /home/portunus
ENTRYPOINT ["tini", "--", "portunus"]
CMD ["start"]
