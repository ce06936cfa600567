# Any image with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/berth
COPY requirements/runtime.txt /src/
RUN /opt/berth/bin/pip install --no-cache-dir --require-hashes --requirement /src/runtime.txt
COPY pyproject.toml README.md /src/
COPY charts/berth/crds /src/charts/berth/crds
COPY charts/berth/podgroups /src/charts/berth/podgroups
COPY scheduler /src/scheduler
RUN /opt/berth/bin/pip install --no-cache-dir --no-deps /src

FROM ${BASE_IMAGE}
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["berth"]
CMD ["run"]
