# Runs the desktop scenarios, the module's self-test among them. This workflow has not been run yet.
name: Desktop Slicer

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  scenarios:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        slicer: ["5.10.0", "5.12.3"]
    steps:
      - uses: actions/checkout@v4
      - name: Install Slicer
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 qt5dxcb-plugin
          mkdir "$RUNNER_TEMP/Slicer"
          curl -fsSL "https://download.slicer.org/download?os=linux&stability=release&version=${{ matrix.slicer }}" |
            tar -xz -C "$RUNNER_TEMP/Slicer" --strip-components=1
      - name: Drive the panel
        run: BREASTDCE_SLICER="$RUNNER_TEMP/Slicer/Slicer" Testing/run Testing/application/test_in_desktop.py
