# One image for the controller, the probe and the default reset Job.
# Debian, not Alpine: NVIDIA's library needs glibc.
FROM python:3.13-slim AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/gpuwarden UV_PYTHON_DOWNLOADS=never UV_LINK_MODE=copy
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir 'uv>=0.9'
WORKDIR /src
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN /opt/uv/bin/uv sync --locked --no-dev --no-install-project
COPY core core
COPY health health
COPY controller controller
COPY simulator simulator
COPY manifests manifests
RUN /opt/uv/bin/uv sync --locked --no-dev --no-editable --compile-bytecode

FROM python:3.13-slim
COPY --from=build /opt/gpuwarden /opt/gpuwarden
ENV PATH=/opt/gpuwarden/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["gpuwarden"]
