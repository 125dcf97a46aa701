name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - run: .ci/run

  rehearse:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - run: make rehearse

  demo:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        compose: [single, cluster]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - name: Build the images, and kill a worker's container during a refund
        run: make demo ARGS="--compose ${{ matrix.compose }}"

  app-image:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Build the images that Kubernetes runs
        run: |
          mkdir app && cp examples/demo/app.py app && echo SECRET=1 > app/.env
          docker build --file deploy/Dockerfile --target nats --tag threadline-nats .
          docker build --file deploy/Dockerfile --target service --tag threadline-service .
          docker build --file deploy/app.Dockerfile --tag threadline-app app
      - name: The app loads on a read-only disk, and its secrets stayed out
        run: >-
          docker run --rm --read-only --cap-drop ALL threadline-app
          python -c "import app, os; assert app.app and not os.path.exists('.env')"
