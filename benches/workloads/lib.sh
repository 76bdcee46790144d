# shellcheck shell=bash
# The steps of a workload build. Source this file under `set -euo pipefail` and call
# `prepare` first. Nothing is written beside it.

LIB=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tests/debian.sh
source "$LIB/../../tests/debian.sh"
TOOLS=(clang-22 llvm-22 rocm-device-libs gcc cpp libc6-dev binutils python3 time
    glslang-tools libvulkan-dev mesa-vulkan-drivers)
OPENCL_CPUS=(gfx900 gfx1030 gfx1100 gfx1200)

# prepare OUT_DIR: install the tools, create OUT (kept) and enter WORK (removed on exit).
prepare() {
    if (($# != 1)) || [[ -z $1 || $1 == -* ]]; then
        echo "usage: ${0##*/} OUT_DIR" >&2
        exit 2
    fi
    mkdir -p "$1/compute" "$1/graphics"
    OUT=$(realpath "$1")
    WORK=$(realpath "$(mktemp -d)")
    trap 'rm -rf "$WORK"' EXIT
    cd "$WORK" || exit
    install_packages "${TOOLS[@]}"
    DEVICE_LIBS=$(dirname "$(dpkg -L rocm-device-libs | grep '/ockl\.bc$')")
    dpkg-query -W clang-22 rocm-device-libs glslang-tools mesa-vulkan-drivers >"$OUT/VERSIONS"
}

# unpack PACKAGE: extract a binary package to WORK/PACKAGE and record its version.
# Nothing from it is installed or run.
unpack() {
    local download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1")
    if ! "${download[@]}"; then # the package lists may be absent or stale
        apt_as_root update
        "${download[@]}"
    fi
    dpkg-deb -x "$1"_*.deb "$WORK/$1"
    dpkg-deb -W "$1"_*.deb >>"$OUT/VERSIONS"
}

# write_controls CPU FAST_MATH FILE: the constants that configure ROCm's device library.
# Debian's copy predates gfx11, so it ships no such files for the newer CPUs.
write_controls() {
    local id=${1#gfx} fast=$2 wave64=0
    local major=${id%??} minor=${id: -2:1} step=${id: -1}
    ((major >= 10)) || wave64=1
    {
        clang-22 -x cl -target amdgcn-amd-amdhsa -nogpulib -S -emit-llvm -o - /dev/null | grep '^target '
        printf '@__oclc_%s = linkonce_odr hidden addrspace(4) constant %s\n' \
            ISA_version "i32 $((major * 1000 + 16#$minor * 100 + 16#$step))" \
            ABI_version "i32 500" \
            wavefrontsize64 "i8 $wave64" \
            finite_only_opt "i8 $fast" \
            unsafe_math_opt "i8 $fast" \
            daz_opt "i8 0" \
            correctly_rounded_sqrt32 "i8 0"
    } | llvm-as-22 -o "$3"
}

# kernels BITCODE: its kernel names, separated by commas.
kernels() {
    llvm-dis-22 -o - "$1" | sed -n 's/^define .*amdgpu_kernel void @\([^(]*\)(.*/\1/p' | paste -sd,
}

# compile_opencl NAME SOURCE [CLANG_FLAG...]: write OUT/compute/NAME.CPU.ll for every CPU.
compile_opencl() {
    local name=$1 source=$2 fast=0 cpu lib controls link names
    shift 2
    [[ " $* " != *" -cl-fast-relaxed-math "* ]] || fast=1
    for cpu in "${OPENCL_CPUS[@]}"; do
        controls=$WORK/controls.$cpu.$fast.bc
        [[ -f $controls ]] || write_controls "$cpu" "$fast" "$controls"
        link=()
        for lib in "$DEVICE_LIBS"/{opencl,ocml,ockl}.bc "$controls"; do
            link+=(-Xclang -mlink-builtin-bitcode -Xclang "$lib")
        done
        # A relative source name keeps WORK out of the IR.
        env -C "$(dirname "$source")" \
            clang-22 -x cl -cl-std=CL1.2 -target amdgcn-amd-amdhsa -mcpu="$cpu" -O3 -w \
            -mcode-object-version=5 -nogpulib "${link[@]}" -I. "$@" \
            -c -emit-llvm "$(basename "$source")" -o "$WORK/module.bc"
        # Keep only what kernels reach. Clang also emits a callable twin of each
        # kernel, which would count every kernel twice.
        names=$(kernels "$WORK/module.bc")
        opt-22 -S -passes='internalize,globaldce' \
            -internalize-public-api-list="$names" \
            <"$WORK/module.bc" >"$OUT/compute/$name.$cpu.ll"
    done
}

# compile_shaders EXTRACTOR PACKAGE...: write the packages' shaders to OUT/graphics.
# EXTRACTOR is a Python script with the command line of extract.py.
compile_shaders() {
    local extractor=$1 package
    shift
    gcc -O1 -Wall -o "$WORK/radv-dump" "$LIB/radv-dump.c" -lvulkan
    for package; do
        unpack "$package"
        python3 -B "$extractor" "$package" "$WORK/$package" "$WORK/spv"
    done
    python3 -B "$LIB/spv2ll.py" "$WORK/radv-dump" "$WORK/spv" "$OUT/graphics"
}
