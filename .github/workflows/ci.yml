name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # Some suites make network namespaces, and the sanitizers trace their own process.
      options: --privileged
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # a suite takes the headers of earlier releases from the history
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run
