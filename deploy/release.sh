#!/usr/bin/env bash
# Builds a release: deploy/release.sh VERSION [FOLDER]. It needs Linux with Go, Helm, buildah and zip, and fetches nothing but Go modules.
# PLATFORMS narrows it, as in PLATFORMS=linux/amd64.
set -euo pipefail

[[ "${1:-}" =~ ^v?([0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?)$ ]] || { echo "usage: deploy/release.sh v1.2.3 [FOLDER]" >&2; exit 2; }
version="${BASH_REMATCH[1]}"
mkdir -p "${2:-dist}"
out=$(realpath "${2:-dist}")
[[ -z "$(ls -A "$out")" ]] || { echo "$out is not empty" >&2; exit 2; }
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

provider="terraform-provider-amend_$version"
buildah=(buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs)
sed -n '/^FROM scratch/,$p' Dockerfile >"$work/Dockerfile"

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}; do
  os="${platform%/*}" arch="${platform#*/}"
  name="amend_${version}_${os}_$arch" exe=$(GOOS=$os go env GOEXE)
  bin="$work/$name.bin" files="$work/$name"
  mkdir "$bin" "$files"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch GOFLAGS="${GOFLAGS--trimpath}" go build -o "$bin" \
    -ldflags "-s -X $(go list -m)/internal/version.released=v$version" ./cmd/...

  cp "$bin/amend$exe" README.md LICENSE "$files"
  cp "$bin/server$exe" "$files/amend-server$exe"
  cp -r docs "$files"
  cp -r --parents deploy/{aws,azure,examples,helm,kubernetes,monitoring} "$files"
  if [[ $os == windows ]]; then
    (cd "$files" && zip -qr "$out/$name.zip" .)
  else
    tar -C "$files" --owner=0 --group=0 -czf "$out/$name.tar.gz" $(ls "$files")
  fi

  mv "$bin/terraform-provider-amend$exe" "$bin/terraform-provider-amend_v$version$exe"
  zip -qj "$out/${provider}_${os}_$arch.zip" "$bin/terraform-provider-amend_v$version$exe"

  if [[ $os == linux ]]; then
    mkdir -p "$bin/root/out"
    cp "$bin/server" /etc/ssl/certs/ca-certificates.crt "$bin/root/out"
    "${buildah[@]}" build --quiet --isolation chroot --pull-never --platform "$platform" --manifest amend \
      --build-context build="$bin/root" --file "$work/Dockerfile" "$bin/root" >/dev/null
  fi
done

if [[ -d "$work/images" ]]; then
  "${buildah[@]}" manifest push --quiet --all amend "oci-archive:$out/amend_${version}_image.tar:localhost/amend:$version"
fi
helm package deploy/helm/amend --version "$version" --app-version "$version" --destination "$out" >/dev/null

cd "$out"
echo '{"version": 1, "metadata": {"protocol_versions": ["6.0"]}}' >"${provider}_manifest.json"
sha256sum "$provider"_* >"$work/provider.sums"
sha256sum amend[_-]* >"$work/amend.sums"
mv "$work/provider.sums" "${provider}_SHA256SUMS"
mv "$work/amend.sums" "amend_${version}_checksums.txt"
ls
