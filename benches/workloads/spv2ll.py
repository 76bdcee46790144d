#!/usr/bin/env python3
"""Turn SPIR-V shaders into AMDGPU LLVM IR with RADV's null device.

usage: spv2ll.py RADV_DUMP SPV_DIR OUT_DIR

Writes OUT_DIR/NAME.CPU.ll, and ACO's assembly as OUT_DIR/aco/NAME.CPU.s.
A vertex or fragment shader is linked with a generated partner that keeps all
its varyings alive. Shaders that give the same IR as an earlier one are dropped.
"""

import glob
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

Slot = tuple[str, int]  # GLSL prefix and component count of one location

FAMILIES = {"gfx900": "vega10", "gfx1030": "navi21", "gfx1100": "gfx1100"}
STAGES = {0: "vert", 4: "frag", 5: "comp"}
STAGE_BITS = {"vert": 1, "frag": 16, "comp": 32}
(
    OP_ENTRY,
    OP_INT,
    OP_FLOAT,
    OP_VECTOR,
    OP_MATRIX,
    OP_IMAGE,
    OP_SAMPLER,
    OP_SAMPLED,
    OP_ARRAY,
    OP_RUNTIME_ARRAY,
    OP_STRUCT,
    OP_POINTER,
    OP_CONSTANT,
    OP_SPEC_CONSTANT,
    OP_VARIABLE,
    OP_DECORATE,
) = (15, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 32, 43, 50, 59, 71)
BUFFER_BLOCK, LOCATION, BINDING, SET = 3, 30, 33, 34
INPUT, OUTPUT, STORAGE_BUFFER = 1, 3, 12


class Shader:
    """The interface of a SPIR-V module: stage, descriptors, inputs and outputs."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        words = struct.unpack(f"<{len(data) // 4}I", data)
        self.types: dict[int, tuple[int, ...]] = {}
        self.constants: dict[int, int] = {}
        self.decorations: dict[int, dict[int, int]] = defaultdict(dict)
        variables: list[tuple[int, int, int]] = []
        at = 5
        while at < len(words):
            op, args = words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
            if op == OP_ENTRY:
                self.stage = STAGES.get(args[0], "other")
                self.entry = data[4 * at + 12 :].split(b"\0", 1)[0].decode()
            elif OP_INT <= op <= OP_POINTER:
                self.types[args[0]] = (op, *args[1:])
            elif op in (OP_CONSTANT, OP_SPEC_CONSTANT):
                self.constants[args[1]] = args[2]
            elif op == OP_DECORATE:
                self.decorations[args[0]][args[1]] = args[2] if args[2:] else True
            elif op == OP_VARIABLE:
                variables.append((args[1], self.types[args[0]][2], args[2]))
            at += words[at] >> 16
        self.bindings: dict[tuple[int, int], tuple[int, int]] = {}
        self.inputs: dict[int, Slot] = {}
        self.outputs: dict[int, Slot] = {}
        for name, type_id, storage in variables:
            marks = self.decorations[name]
            if BINDING in marks:
                self.bindings[marks.get(SET, 0), marks[BINDING]] = self.descriptor(type_id, storage)
            elif LOCATION in marks and storage in (INPUT, OUTPUT):
                side = self.inputs if storage == INPUT else self.outputs
                side.update(enumerate(self.slots(type_id), marks[LOCATION]))

    def descriptor(self, type_id: int, storage: int) -> tuple[int, int]:
        """(VkDescriptorType, count) of a resource variable."""
        op, *args = self.types[type_id]
        if op in (OP_ARRAY, OP_RUNTIME_ARRAY):
            return self.descriptor(args[0], storage)[0], self.constants.get(args[-1], 16)
        if op == OP_SAMPLER:
            return 0, 1
        if op == OP_SAMPLED:
            return (4 if self.types[args[0]][2] == 5 else 1), 1
        if op == OP_IMAGE:
            dim, is_storage = args[1], args[5] == 2
            return (10 if dim == 6 else (4 if dim == 5 else 2) + is_storage), 1
        return (7 if storage == STORAGE_BUFFER or BUFFER_BLOCK in self.decorations[type_id] else 6), 1

    def slots(self, type_id: int) -> list[Slot]:
        """One slot per location that the type takes."""
        op, *args = self.types[type_id]
        if op == OP_FLOAT:
            return [("", 1)]
        if op == OP_INT:
            return [("i" if args[1] else "u", 1)]
        if op == OP_VECTOR:
            return [(self.slots(args[0])[0][0], args[1])]
        if op == OP_STRUCT:
            return [slot for member in args for slot in self.slots(member)]
        return self.slots(args[0]) * (args[1] if op == OP_MATRIX else self.constants[args[1]])


def glsl_type(prefix: str, count: int) -> str:
    return f"{prefix}vec{count}" if count > 1 else {"": "float", "i": "int", "u": "uint"}[prefix]


def vk_format(prefix: str, count: int) -> int:
    return 98 + 3 * (count - 1) + {"u": 0, "i": 1, "": 2}[prefix]  # 98 is R32_UINT


def partner_source(shader: Shader) -> str:
    head, body = ["#version 450"], []
    if shader.stage == "frag":
        body.append("gl_Position = vec4(gl_VertexIndex);")
        for at, slot in shader.inputs.items():
            head.append(f"layout(location={at}) out {glsl_type(*slot)} v{at};")
            body.append(f"v{at} = {glsl_type(*slot)}(ivec4(2, 3, 5, 7) * gl_VertexIndex + {11 * at});")
    else:
        head.append("layout(location=0) out vec4 color;")
        body.append("color = vec4(0);")
        for at, (prefix, count) in shader.outputs.items():
            head.append(f"layout(location={at}) {'flat' if prefix else ''} in {glsl_type(prefix, count)} v{at};")
            body.append(f"color += vec4(v{at}{', 0' * (4 - count)});")
    return "\n".join(head + ["void main() {"] + body + ["}\n"])


def pipeline_items(shader: Shader, path: Path, scratch: Path) -> list[str]:
    items = [f"shader:{STAGE_BITS[shader.stage]}:{shader.entry}:{path}"]
    items += [f"binding:{s}:{b}:{kind}:{count}" for (s, b), (kind, count) in shader.bindings.items()]
    if shader.stage == "comp":
        return items
    other = "vert" if shader.stage == "frag" else "frag"
    subprocess.run(
        ["glslangValidator", "-V", "--stdin", "-S", other, "-o", scratch / "partner.spv"],
        input=partner_source(shader),
        text=True,
        capture_output=True,
        check=True,
    )
    items.append(f"shader:{STAGE_BITS[other]}:main:{scratch / 'partner.spv'}")
    if shader.stage == "frag":
        return items + [f"target:{at}:{vk_format(slot[0], 4)}" for at, slot in shader.outputs.items()]
    items += [f"attribute:{at}:{vk_format(*slot)}:{4 * slot[1]}" for at, slot in sorted(shader.inputs.items())]
    return items + [f"target:0:{vk_format('', 4)}"]


def dump(radv_dump: str, shader: Shader, items: list[str], cpu: str, llvm: bool) -> str:
    icd = glob.glob("/usr/share/vulkan/icd.d/radeon_icd*.json")[0]
    env = dict(
        os.environ,
        VK_ICD_FILENAMES=icd,
        RADV_FORCE_FAMILY=FAMILIES[cpu],
        NODEVICE_SELECT="1",
        MESA_SHADER_CACHE_DISABLE="true",
        RADV_DEBUG="nocache,llvm" if llvm else "nocache",
    )
    return subprocess.run(
        [radv_dump, shader.stage, "LLVM IR" if llvm else "Assembly", *items],
        env=env,
        text=True,
        capture_output=True,
        check=True,
        timeout=120,
    ).stdout


def upgrade(ir: str, cpu: str) -> str:
    """Name the CPU in the file, and drop the feature that embeds a disassembly."""
    ir = re.sub(r"\+DumpCode,?", "", ir)
    return ir.replace('"target-features"=', f'"target-cpu"="{cpu}" "target-features"=')


def main(radv_dump: str, spv_dir: str, out_dir: str) -> None:
    out = Path(out_dir)
    seen: set[tuple[str, str]] = set()
    (out / "aco").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(Path(spv_dir).glob("*.spv")):
            shader = Shader(path)
            if shader.stage == "other":
                print(f"skipped {path.name}: unsupported stage", file=sys.stderr)
                continue
            try:
                items = pipeline_items(shader, path, Path(scratch))
                for cpu in FAMILIES:
                    ir = dump(radv_dump, shader, items, cpu, llvm=True)
                    if (cpu, ir) in seen:
                        print(f"skipped {path.name}: duplicate on {cpu}", file=sys.stderr)
                        break
                    seen.add((cpu, ir))
                    name = f"{path.stem}.{cpu}"
                    (out / f"{name}.ll").write_text(upgrade(ir, cpu))
                    (out / "aco" / f"{name}.s").write_text(dump(radv_dump, shader, items, cpu, llvm=False))
            except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
                code = getattr(error, "returncode", "timeout")
                print(
                    f"skipped {path.name} ({code}): {str(error.stderr or error.stdout).strip()[-160:]}", file=sys.stderr
                )
    if not seen:
        sys.exit("no shader compiled")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
