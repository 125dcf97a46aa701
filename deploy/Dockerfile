# Built from the repository's root: docker build --file deploy/Dockerfile .

# The official image runs as root. A new volume takes its owner from the image's folder, so the folder is made here.
FROM nats:2.15.1-alpine AS nats
RUN install -d -o 10001 -g 10001 /data
COPY --chmod=644 deploy/nats.conf deploy/nats-users.conf deploy/nats-tls.conf deploy/nats-cluster.conf /etc/nats/
USER 10001:10001

FROM nginx:1.30-alpine AS proxy
COPY --chmod=644 deploy/nginx.conf /etc/nginx/
USER 10001:10001
ENTRYPOINT []

FROM python:3.11-slim AS build
RUN python -m venv /opt/threadline
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY libs libs
COPY services services
# What the app's own code and MCP servers need, as arguments to pip.
ARG PACKAGES=""
RUN /opt/threadline/bin/pip install --no-cache-dir --constraint constraints.txt . $PACKAGES

# One image for every service. Its command chooses which, and the app is mounted at /app.
FROM python:3.11-slim AS service
RUN useradd --uid 10001 --create-home threadline
COPY --from=build /opt/threadline /opt/threadline
ENV PATH=/opt/threadline/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /app
CMD ["threadline", "--help"]
