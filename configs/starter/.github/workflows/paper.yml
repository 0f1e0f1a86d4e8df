name: Paper

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    name: The results match the suite, and the paper compiles
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
          cache: pip
      - name: Install crisisbench
        run: |
          python -m pip install --quiet -r requirements.txt || {
            echo "::error::Cannot install crisisbench. Commit its wheel, or give its URL: see requirements.txt."
            exit 1
          }
      - run: crisisbench suite suite.yaml --results results --check
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq texlive-latex-recommended
      - run: pdflatex -halt-on-error paper && pdflatex -halt-on-error paper
      - uses: actions/upload-artifact@v7
        with:
          name: paper
          path: paper.pdf
