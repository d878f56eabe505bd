# Times a pull request's kernels in turns with those that it would replace.
#
# This runs the pull request's code on our own hardware, so it serves only branches of this
# repository, and gets no secret and no token that can write. A fork can edit this file: see
# docs/nightly.md for the repository setting that stops that.
name: Pull request

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: gpu-pull-request-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  against-base:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    timeout-minutes: 60
    steps:
      # HEAD is GitHub's trial merge, and its first parent is the base branch.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false

      - run: make venv

      - name: Compare with the base branch
        env:
          DEVICE: ${{ vars.GPUMM_DEVICE || 'cuda' }}
        run: >-
          .venv/bin/pytest --gpu-bench --gpu-device="$DEVICE" --gpu-against=HEAD^1
          --gpu-op=matmul,transpose,add,init --gpu-report=gpu-report.html

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu-report
          path: gpu-report.html
