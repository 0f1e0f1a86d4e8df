name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    name: Build the leaderboard page
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install
        run: python -m pip install --quiet -c constraints.txt -e .
      # The paired tests need this data. Without it, the page says which gaps were not tested.
      - name: Download the benchmarks' data, and check the published scores
        run: crisisbench tables --check --no-strict
      - name: Write the page
        run: crisisbench report --out site/index.html
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  deploy:
    name: Publish it
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
