# A tag such as v1.2.0 becomes a release, with the archives that scripts/package makes.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        # A binary needs the C library that it was built with, or a later one. Debian 12's is older than the runner's.
        include:
          - { runner: ubuntu-latest, container: "rust:1-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1-bookworm" }
          - { runner: macos-latest, container: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        shell: bash
        run: |
          package=$(cargo pkgid --locked)
          version=${package##*[#@]}
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml says $version. Change one of them."
            exit 1
          fi
      - if: runner.os == 'macOS'
        run: |
          brew install gnu-tar coreutils
          echo "$(brew --prefix gnu-tar)/libexec/gnubin" >>"$GITHUB_PATH"
          echo "$(brew --prefix coreutils)/libexec/gnubin" >>"$GITHUB_PATH"
      - run: scripts/package
      - name: Run the demo from the archive
        shell: bash
        run: |
          unpacked=$(mktemp -d)
          tar --extract --file target/release/dist/*.tar.gz --directory "$unpacked" --strip-components 1
          "$unpacked/bin/hermes-host" demo
      - uses: actions/upload-artifact@v6
        with:
          name: archive-${{ matrix.runner }}
          path: target/release/dist/
          if-no-files-found: error

  # A job of its own, so that no dependency's build script runs where the token may write.
  publish:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: archive-*
          merge-multiple: true
      - run: sha256sum --check ./*.sha256
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tar.gz ./*.sha256
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
