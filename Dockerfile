# Two targets: `server` has no toolchain and no privilege, and `worker` makes the jails.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libseccomp2 python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install 'uv>=0.14,<0.15'
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY src src
RUN UV_PROJECT_ENVIRONMENT=/opt/stockade /opt/uv/bin/uv sync \
    --python /usr/bin/python3 --frozen --no-dev --no-editable --extra wasm --compile-bytecode

FROM python AS stockade
COPY --from=build /opt/stockade /opt/stockade
ENV PATH=/opt/stockade/bin:$PATH STOCKADE_DATA_DIR=/var/lib/stockade

FROM stockade AS server
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/stockade
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["stockade"]
CMD ["serve", "--host", "0.0.0.0", "--no-local-runs"]

FROM stockade AS worker
ARG TOOLCHAINS="gcc g++ libc6-dev default-jdk-headless nodejs golang-go rustc r-base-core"
RUN apt-get update \
    && apt-get install --yes --no-install-recommends mount ${TOOLCHAINS} \
    && rm -rf /var/lib/apt/lists/*
COPY deploy/docker/start-worker /usr/local/bin/
ENTRYPOINT ["start-worker"]
CMD ["worker"]
