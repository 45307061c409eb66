# Pushing a tag such as v0.1.0 drafts a release, and pushes the image. docs/install.md lists the settings.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag and the settings
        env:
          IMAGE: ${{ vars.IMAGE }}
        run: |
          fail() { echo "::error::$*"; exit 1; }
          setting() { cargo metadata --no-deps --format-version 1 | jq -r ".packages[] | select(.name == \"kubectl-etcd\").$1"; }
          url=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          [[ v$(setting version) == "$GITHUB_REF_NAME" ]] || fail "the version in Cargo.toml is not $GITHUB_REF_NAME"
          [[ $(setting repository) == "$url" ]] || fail "set repository in Cargo.toml to $url"
          [[ $IMAGE == */* ]] || fail "set the variable IMAGE to HOST/PATH"

  plugin:
    needs: check
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {platform: darwin-amd64, runner: macos-15-intel, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
          - {platform: windows-amd64, runner: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      # tools/protoc is a shell script, which Windows cannot start.
      PROTOC: protox
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - name: Build
        run: |
          rustup update stable && rustup target add "$TARGET"
          cargo install --locked protox --version 0.10.0 --features bin
          cargo install --locked --path plugin --target "$TARGET" --root built
          built/bin/kubectl-etcd --version
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.platform }}", path: built/bin, if-no-files-found: error}

  image:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          docker build --tag "etcd-guard:$ARCH" .
          docker run --rm "etcd-guard:$ARCH" --version
          docker save --output "$ARCH.tar" "etcd-guard:$ARCH"
      - uses: actions/upload-artifact@v4
        with: {name: "image-${{ matrix.arch }}", path: "${{ matrix.arch }}.tar", if-no-files-found: error}

  publish:
    needs: [plugin, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: built}
      - name: Package
        env:
          IMAGE: ${{ vars.IMAGE }}
        run: |
          plugins=()
          for program in built/*/kubectl-etcd*; do
            platform=$(basename "$(dirname "$program")")
            plugins+=("${platform/-//}=$program")
          done
          tools/dist dist krew-manifest.yaml "${plugins[@]}"
      - name: Push one image for both architectures
        env:
          IMAGE: ${{ vars.IMAGE }}
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          buildah login --username "$USERNAME" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD"
          buildah manifest create etcd-guard
          for archive in built/image-*/*.tar; do buildah manifest add etcd-guard "docker-archive:$archive"; done
          buildah manifest push --all etcd-guard "docker://$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
