# The service image with an app in it, for Kubernetes. Its context is the app's folder:
#
#   docker build --file deploy/Dockerfile --target service --tag threadline-service .
#   docker build --file deploy/app.Dockerfile --tag REGISTRY/threadline-app:VERSION app

ARG BASE=threadline-service
FROM $BASE
COPY --chown=10001 . /app
