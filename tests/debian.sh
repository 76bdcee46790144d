# shellcheck shell=bash
# Installing Debian packages, for the tests, the benchmarks and CI.

# apt_as_root ARGUMENT...: run apt-get without questions, through sudo unless already root.
apt_as_root() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

# install_packages PACKAGE...: install those that are missing.
install_packages() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. You need: $*" >&2
        return 0
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    apt_as_root update
    apt_as_root install --no-install-recommends "${missing[@]}"
}
