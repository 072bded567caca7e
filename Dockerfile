# Any Debian-like base with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /build-tools && python3 -m venv --without-pip /opt/configcheck
COPY deploy/requirements.txt /src/
RUN /build-tools/bin/pip --python /opt/configcheck/bin/python install --no-cache-dir --no-deps -r /src/requirements.txt
COPY pyproject.toml README.md /src/
COPY configcheck /src/configcheck
COPY parsers /src/parsers
COPY golden /src/golden
RUN /build-tools/bin/pip --python /opt/configcheck/bin/python install --no-cache-dir --no-deps /src

FROM ${BASE}
COPY --from=build /opt/configcheck /opt/configcheck
ENV PATH=/opt/configcheck/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
USER 65532:65532
ENTRYPOINT ["configcheck"]
CMD ["--help"]
