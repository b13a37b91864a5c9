#!/usr/bin/env bash
# Fetches the archive of $VERSION from $RELEASES for a GitHub runner, checks it, and adds its folder to the PATH.
set -euo pipefail

version="${VERSION#v}"
[[ "$version" =~ ^[0-9]+\.[0-9]+\.[0-9]+ ]] || { echo "name the action by a release's tag, or give it a version such as v1.2.3" >&2; exit 2; }
case "$RUNNER_ARCH" in X64) arch=amd64 ;; ARM64) arch=arm64 ;; *) echo "there is no release for $RUNNER_ARCH" >&2; exit 2 ;; esac
case "$RUNNER_OS" in
  Linux) file="linux_$arch.tar.gz" sum=(sha256sum) unpack=(tar -xzf) ;;
  macOS) file="darwin_$arch.tar.gz" sum=(shasum -a 256) unpack=(tar -xzf) ;;
  Windows) file="windows_$arch.zip" sum=(sha256sum) unpack=(unzip -qo) ;;
esac
file="amend_${version}_$file" dir="$RUNNER_TEMP/amend-$version"

mkdir -p "$dir"
cd "$dir"
curl --fail --silent --show-error --location --retry 3 --remote-name-all "$RELEASES/v$version/$file" "$RELEASES/v$version/amend_${version}_checksums.txt"
grep -F " $file" "amend_${version}_checksums.txt" | "${sum[@]}" --check -
"${unpack[@]}" "$file"
echo "$dir" >>"$GITHUB_PATH"
