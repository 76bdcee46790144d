#!/bin/bash
# Build real GPU programs, taken from Debian 12 binary packages, as AMDGPU LLVM IR.
#
# usage: build.sh OUT_DIR
#
#   OUT_DIR/compute/NAME.CPU.ll       OpenCL kernels: gfx900 gfx1030 gfx1100 gfx1200
#   OUT_DIR/graphics/NAME.CPU.ll      shaders: gfx900 gfx1030 gfx1100
#   OUT_DIR/graphics/aco/NAME.CPU.s   the same shaders as Mesa's ACO compiles them
#   OUT_DIR/VERSIONS                  the packages used
#
# Missing tools are installed with apt-get. No GPU is needed. A shader that does not
# compile is reported and skipped; a kernel that does not compile fails the build.
# The programs belong to their authors, so they stay out of the repository.
set -euo pipefail
# shellcheck source=benches/workloads/lib.sh
source "$(dirname "$(realpath "$0")")/lib.sh"

prepare "$@"

unpack darktable
for program in "$WORK"/darktable/usr/share/darktable/kernels/*.cl; do
    compile_opencl "$(basename "$program" .cl)" "$program" -cl-fast-relaxed-math -DAMD=1
done

# A 3D game, post-processing effects, a compositor, an emulator and a 3D engine.
compile_shaders "$LIB/extract.py" rbdoom3bfg vkbasalt gamescope yuzu godot3-runner
