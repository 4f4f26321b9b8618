name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - id: package
        run: |
          scripts/package wheel tarball deb
          echo "wheel=$(echo target/dist/*.whl)" >>"$GITHUB_OUTPUT"
      - uses: ./
        with:
          wheel: ${{ steps.package.outputs.wheel }}
          options: --engine compile --strict
          cache: false
      - name: Run the example on the wheel
        run: hipcc examples/nbody.hip -o nbody && ./nbody
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --repo "$GITHUB_REPOSITORY" ./*
        env:
          GH_TOKEN: ${{ github.token }}
