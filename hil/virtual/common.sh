# shellcheck shell=bash
# Paths and helpers shared by the scripts that build the virtual device.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${LINEWATCH_CACHE:-$repository/target/cache}
export PATH=$PATH:/usr/sbin:/sbin

# unpack_debian SUITE FOLDER PACKAGE...: arm64 packages and their dependencies, cached by the list.
# Package scripts are not run, so this needs no emulation and takes seconds.
unpack_debian() {
    local suite=$1 folder=$2
    shift 2
    [[ $(cat "$folder.packages" 2>/dev/null) != "$*" ]] || return 0
    rm -rf "$folder" "$folder.packages"
    mkdir -p "$folder"/usr/{bin,sbin,lib}
    ln -s usr/bin usr/sbin usr/lib "$folder"
    mmdebstrap --quiet --variant=extract --arch=arm64 --skip=check/qemu --include="$*" "$suite" - |
        tar --extract --no-same-owner --keep-directory-symlink --exclude=./dev --directory "$folder"
    echo "$*" >"$folder.packages"
}

# The Python tools of hil/ and yocto/, in $cache/venv.
make_venv() {
    local lists=("$repository"/{hil,yocto}/requirements.txt)
    cat "${lists[@]}" | cmp --silent - "$cache/venv/installed" && return
    python3 -m venv "$cache/venv"
    "$cache/venv/bin/pip" install --quiet --disable-pip-version-check "${lists[@]/#/--requirement=}"
    cat "${lists[@]}" >"$cache/venv/installed"
}
