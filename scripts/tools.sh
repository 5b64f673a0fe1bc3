#!/usr/bin/env bash
# Prints the bin folder of a pinned tool, and installs the tool outside the tree on first use.
#
#   tools.sh                     etcd, kube-apiserver, kube-controller-manager and kubectl:
#                                $KUBEBUILDER_ASSETS if set, else at $K8S_VERSION
#   tools.sh kubernetes VERSION  the same at exactly that version
#   tools.sh helm3 | helm4 | kustomize | actionlint | shellcheck | cargo-deny | syft
#
# TOOLS_CACHE moves the cache. TOOLS_SOURCE=releases skips conda. K8S_RELEASES, HELM_RELEASES and
# GITHUB_URL name mirrors of the makers' download sites.
set -euo pipefail

cache=${TOOLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/storage-migrator/tools}
k8s_releases=${K8S_RELEASES:-https://dl.k8s.io/release}
helm_releases=${HELM_RELEASES:-https://get.helm.sh}
github=${GITHUB_URL:-https://github.com}
etcd_version=3.4.16

die() {
  echo "tools.sh: $*" >&2
  exit 1
}

# download URL CHECKSUMS_URL: leaves the verified file in the current folder.
download() {
  local file=${1##*/} expected actual
  curl -fsSL --retry 2 -o "$file" "$1" || die "cannot download $1"
  curl -fsSL --retry 2 -o checksums "$2" || die "cannot download $2"
  expected=$(awk -v file="$file" 'NF == 1 || $2 == file { print $1 }' checksums)
  actual=$(sha256sum "$file")
  [[ ${actual%% *} == "$expected" ]] || die "$1 does not match its checksum in $2"
}

# unpack URL CHECKSUMS_URL MEMBER
unpack() {
  download "$1" "$2"
  tar -xzOf "${1##*/}" "$3" >"bin/${3##*/}"
  rm "${1##*/}"
}

install_from_releases() {
  local arch url program
  case "$(uname -sm)" in
    "Linux x86_64") arch=amd64 ;;
    "Linux aarch64") arch=arm64 ;;
    *) die "no release of $tool is known for $(uname -sm): install micromamba, or set KUBEBUILDER_ASSETS" ;;
  esac
  mkdir bin
  case $tool in
    kubernetes)
      for program in kube-apiserver kube-controller-manager kubectl; do
        url=$k8s_releases/v$version/bin/linux/$arch/$program
        download "$url" "$url.sha256"
        mv "$program" bin/
      done
      url=$github/etcd-io/etcd/releases/download/v$etcd_version
      unpack "$url/etcd-v$etcd_version-linux-$arch.tar.gz" "$url/SHA256SUMS" "etcd-v$etcd_version-linux-$arch/etcd"
      ;;
    helm3 | helm4)
      url=$helm_releases/helm-v$version-linux-$arch.tar.gz
      unpack "$url" "$url.sha256sum" "linux-$arch/helm"
      ;;
    kustomize)
      url=$github/kubernetes-sigs/kustomize/releases/download/kustomize/v$version
      unpack "$url/kustomize_v${version}_linux_$arch.tar.gz" "$url/checksums.txt" kustomize
      ;;
    actionlint)
      url=$github/rhysd/actionlint/releases/download/v$version/actionlint_$version
      unpack "${url}_linux_$arch.tar.gz" "${url}_checksums.txt" actionlint
      ;;
    *) die "no checksums are known for the releases of $tool: install micromamba, mamba or conda" ;;
  esac
  chmod +x bin/*
}

install_tool() {
  local conda
  if [[ ${TOOLS_SOURCE:-} != releases ]]; then
    for conda in micromamba mamba conda; do
      if command -v "$conda" >/dev/null; then
        "$conda" create --yes --quiet --prefix "$PWD" --override-channels --channel conda-forge "${packages[@]}" ||
          die "$conda could not install ${packages[*]}; TOOLS_SOURCE=releases downloads from the makers instead"
        return
      fi
    done
  fi
  install_from_releases
}

tool=${1:-kubernetes}
case $tool in
  kubernetes)
    if [[ -z ${2:-} && -n ${KUBEBUILDER_ASSETS:-} ]]; then
      for program in etcd kube-apiserver kubectl; do
        [[ -x $KUBEBUILDER_ASSETS/$program ]] || die "KUBEBUILDER_ASSETS has no $program: add it, or unset the variable"
      done
      cd "$KUBEBUILDER_ASSETS"
      pwd
      exit
    fi
    version=${2:-${K8S_VERSION:-1.34.3}}
    [[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || die "'$version' is not a Kubernetes version such as 1.34.3"
    packages=("kubernetes-server=$version" "kubernetes-client=$version" "etcd=$etcd_version")
    ;;
  helm3) version=3.19.0 packages=("kubernetes-helm=$version") ;;
  helm4) version=4.2.0 packages=("kubernetes-helm=$version") ;;
  kustomize) version=5.8.1 packages=("kustomize=$version") ;;
  actionlint) version=1.7.12 packages=("actionlint=$version") ;;
  shellcheck) version=0.11.0 packages=("shellcheck=$version") ;;
  cargo-deny) version=0.19.0 packages=("cargo-deny=$version") ;;
  syft) version=1.44.0 packages=("syft=$version") ;;
  *) die "unknown tool '$tool': choose kubernetes, helm3, helm4, kustomize, actionlint, shellcheck, cargo-deny or syft" ;;
esac

mkdir -p "$cache"
cd "$cache"
installed=$PWD/$tool-$version
if [[ ! -d $installed/bin ]]; then
  # Each caller installs into a folder of its own and then links it, so none sees half an install.
  echo "tools.sh: installing $tool $version in $PWD" >&2
  staging=$(mktemp -d "$installed.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  (
    cd "$staging"
    install_tool
  ) >&2
  if ln -sn "$staging" "$installed" 2>/dev/null; then trap - EXIT; fi
  [[ -d $installed/bin ]] || die "$installed is damaged: remove it and run this again"
fi
echo "$installed/bin"
