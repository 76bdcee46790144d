//! IR as input, and `egmerge compare`.

mod llvm_tools;

use std::fs;

use egmerge::isa::{Code, KernargSegment};
use egmerge::mir::Module;
use egmerge::target::TargetRequest;
use llvm_tools::{EGMERGE, KERNEL, Scratch, finish, opcodes};
use serde_json::{Value, json};

fn assembly(ir: &str, flags: &str) -> String {
    Scratch::with("in.ll", ir).run(EGMERGE, &format!("in.ll --emit asm {flags} -verify-machineinstrs")).quiet()
}

#[test]
fn ir_becomes_mir_assembly_or_an_object() {
    let scratch = Scratch::with("in.ll", KERNEL);
    let mir = scratch.run(EGMERGE, "--gfx 9 in.ll").quiet();
    assert_eq!(mir.matches("S_LOAD_DWORD").count(), 2, "{mir}");
    let asm = scratch.run(EGMERGE, "--gfx 9 in.ll --emit asm --stats").says(0, "holes: scalar 3 -> 2").stdout;
    assert!(asm.contains("amdgcn-amd-amdhsa--gfx900"));
    scratch.run(EGMERGE, "--gfx 9 in.ll --emit obj --out-dir out").quiet();
    let disassembly = scratch.run("llvm-objdump-22", "-d out/in.o").quiet();
    assert_eq!(opcodes(&disassembly, "s_load"), ["s_load_dwordx4"; 2]);
    assert_eq!(opcodes(&asm, "s_load"), ["s_load_dwordx4"; 2]);
    assert_eq!(opcodes(&assembly(KERNEL, "--gfx 9 --no-overfetch --"), "s_load").len(), 3);
}

#[test]
fn the_form_of_the_input_does_not_matter() {
    let scratch = Scratch::with("in.ll", KERNEL);
    scratch.run("llvm-as-22", "in.ll -o in.bc").quiet();
    scratch.write("windows.ll", &format!("\u{feff}{}", KERNEL.trim_end().replace('\n', "\r\n")));
    scratch.write("bare.ll", KERNEL.split_once('\n').unwrap().1);
    let expected = assembly(KERNEL, "--gfx 11 --");
    for input in ["in.bc", "windows.ll", "bare.ll", "-"] {
        let mut command = scratch.command(EGMERGE, &format!("--gfx 11 --emit asm {input}"));
        assert_eq!(finish(command.stdin(fs::File::open(scratch.path("in.ll")).unwrap())).quiet(), expected, "{input}");
    }
}

#[test]
fn the_code_object_names_the_right_cpu() {
    let own = KERNEL.replace("%out) {", "%out) \"target-cpu\"=\"gfx1031\" {");
    for (ir, flags, target) in [
        (own.as_str(), "--", "--gfx1031\""),
        (own.as_str(), "--gfx 10 --", "--gfx1031\""),
        (KERNEL, "--mcpu gfx90a --mattr=-xnack --", "--gfx90a:xnack-\""),
        (KERNEL, "-- -mcpu=gfx1201", "--gfx1201\""),
    ] {
        assert!(assembly(ir, flags).contains(target), "{flags}");
    }
    Scratch::with("in.ll", &own).run(EGMERGE, "--gfx 9 in.ll --emit asm").says(2, "conflicts");
    Scratch::with("in.ll", KERNEL).run(EGMERGE, "in.ll --emit asm").says(2, "names no target-cpu");
}

#[test]
fn errors_leave_the_output_alone() {
    let scratch = Scratch::with("in.ll", KERNEL);
    scratch.write("out", "old");
    scratch.write("broken.ll", &KERNEL.replace("mul i32 %a", "mul i32 %nothing"));
    scratch.write("host.ll", &KERNEL.replace("amdgcn-amd-amdhsa", "x86_64-linux"));
    scratch.write("text.bc", KERNEL);
    scratch.run(EGMERGE, "--gfx 9 in.ll -o in.mir").quiet();
    fs::copy(scratch.path("in.mir"), scratch.path("mir.txt")).unwrap();
    for (arguments, message) in [
        ("broken.ll", "broken.ll:6:22: error: use of undefined value '%nothing'"),
        ("host.ll --emit asm", "only AMD GPUs"),
        ("text.bc", "llvm-dis"),
        ("in.mir --emit asm", "restarts from MIR"),
        ("mir.txt --emit obj", "restarts from MIR"),
        ("in.ll --llc ./absent", "cannot run ./absent"),
        ("in.ll --emit asm --json dump --llc ./absent", "not with --emit asm"),
        ("in.ll --emit obj -- -no-such-flag", "no-such-flag"),
    ] {
        scratch.run(EGMERGE, &format!("--gfx 9 -o out {arguments}")).says(2, message);
        assert_eq!(fs::read_to_string(scratch.path("out")).unwrap(), "old");
    }
    scratch.run(EGMERGE, "--gfx 9 in.ll --in-place").says(2, "only from MIR to MIR");
}

#[test]
fn image_data_that_llc_cannot_compile_is_reported_for_each_call() {
    let ir = "define amdgpu_ps void @copy(<8 x i32> inreg %image, i32 %x) {
  %texel = call <2 x i16> @llvm.amdgcn.image.load.1d.v2i16.i32(i32 3, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %cast = bitcast <2 x i16> %texel to <2 x bfloat>
  call void @llvm.amdgcn.image.store.1d.v2bf16.i32(<2 x bfloat> %cast, i32 3, i32 0, <8 x i32> %image, i32 0, i32 0)
  ret void
}
";
    let scratch = Scratch::with("in.ll", ir);
    scratch.run("llvm-as-22", "in.ll -o in.bc").quiet();
    for input in ["in.ll", "in.bc --emit obj"] {
        let failed = scratch.run(EGMERGE, &format!("--mcpu gfx90a {input}")).says(2, "-->");
        let errors: Vec<&str> = failed.stderr.lines().filter(|line| line.starts_with("error")).collect();
        let expected =
            ["load", "store"].map(|way| format!("error: in function copy: unsupported image {way} data type"));
        assert_eq!(errors, expected);
    }
    let halves =
        ir.replace("v2i16", "v2f16").replace("v2bf16", "v2f16").replace("i16", "half").replace("bfloat", "half");
    assert_eq!(opcodes(&assembly(&halves, "--mcpu gfx90a --"), "image_"), ["image_load", "image_store"]);
}

#[test]
fn a_uniform_byte_is_loaded_as_the_generation_allows() {
    let shader = |space: u8, align: u8| {
        format!(
            "define amdgpu_cs void @triple(ptr addrspace({space}) inreg %from, ptr addrspace(1) %to) {{
  %byte = load i8, ptr addrspace({space}) %from, align {align}
  %wide = sext i8 %byte to i16
  %result = mul i16 %wide, 3
  store i16 %result, ptr addrspace(1) %to
  ret void
}}"
        )
    };
    for (gfx, space, align, load) in [
        (11, 4, 4, "s_load_b32"),
        (11, 4, 1, "global_load_"),
        (12, 4, 1, "s_load_i8"),
        (11, 3, 4, "ds_load_i8"),
        (12, 3, 4, "ds_load_i8"),
    ] {
        for selector in [0, 1] {
            let code = assembly(&shader(space, align), &format!("--gfx {gfx} -- -global-isel={selector}"));
            assert_eq!((opcodes(&code, load).len(), code.matches("_load_").count()), (1, 1), "{code}");
        }
    }
}

#[test]
fn only_a_sample_without_derivatives_sinks_past_a_kill() {
    let shader = |sample: &str| {
        format!(
            "define amdgpu_ps float @cutout(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %u, float %alpha) {{
  %red = call float @llvm.amdgcn.image.{sample}.1d.f32.f32(i32 1, float %u, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)
  %clear = fcmp olt float %alpha, 0.5
  br i1 %clear, label %discard, label %shade
discard:
  call void @llvm.amdgcn.kill(i1 false)
  br label %done
shade:
  %lit = fmul float %red, %alpha
  br label %done
done:
  %color = phi float [ 0.0, %discard ], [ %lit, %shade ]
  ret float %color
}}"
        )
    };
    for (sample, sinks) in [("sample.lz", true), ("sample", false)] {
        for gfx in [9, 10] {
            let code = assembly(&shader(sample), &format!("--gfx {gfx} --"));
            assert_eq!(code.find("image_sample").unwrap() > code.find("s_cbranch").unwrap(), sinks, "{code}");
        }
    }
}

#[test]
fn the_kernel_argument_segment_has_the_size_that_llc_declares() {
    let reads_hidden = "%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
                        %n = load volatile i32, ptr addrspace(4) %hidden";
    let mut kernels = String::new();
    for arguments in ["i8 %a", "i64 %a, i16 %b", "i8 %a, <3 x double> %b, i32 %c"] {
        for (attribute, body) in [
            ("\"amdgpu-no-implicitarg-ptr\"", ""),
            ("", reads_hidden),
            ("\"amdgpu-implicitarg-num-bytes\"=\"24\"", reads_hidden),
        ] {
            let name = kernels.len();
            kernels +=
                &format!("define amdgpu_kernel void @k{name}({arguments}) {attribute} {{\n{body}\nret void\n}}\n");
        }
    }
    for version in [400, 500, 600] {
        let flag =
            format!("!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}}}");
        let scratch = Scratch::with("in.ll", &format!("{kernels}{flag}"));
        let llc = |flags| {
            scratch.run("llc-22", &format!("-mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 in.ll -o - {flags}")).quiet()
        };
        let (code, mir) = (llc(""), llc("-stop-before=si-load-store-opt"));
        let sizes = code.lines().filter_map(|line| line.trim().strip_prefix(".amdhsa_kernarg_size "));
        let declared: Vec<Option<i64>> = sizes.map(|size| size.parse().ok()).collect();
        let module = Module::parse(&mir).unwrap();
        let size = |index| {
            let function = module.function(index).unwrap();
            KernargSegment::of(&Code::new(&function, &module.ir, &TargetRequest::default()).unwrap()).map(|it| it.bytes)
        };
        assert_eq!((0..9).map(size).collect::<Vec<_>>(), declared, "version {version}");
    }
}

fn compare(scratch: &Scratch, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&scratch.run(EGMERGE, &format!("compare --gfx 10 --json {arguments}")).says(code, "").stdout)
        .unwrap()
}

#[test]
fn compare_counts_and_goes_on_after_a_failure() {
    let scratch = Scratch::with("all/deep/good.ll", KERNEL);
    scratch.write("all/bad.ll", "define nonsense");
    scratch.write("all/notes.txt", "no IR");
    let report = compare(&scratch, "all", 2);
    assert_eq!((&report["files"], &report["failures"][0]["file"]), (&json!(1), &json!("all/bad.ll")));
    assert_eq!(report["totals"]["scalar_loads"], json!({"stock": 3, "egmerge": 2, "helped": 1, "hurt": 0}));
    assert_eq!(report["totals"]["kernarg_loads"], json!({"stock": 1, "egmerge": 1, "helped": 0, "hurt": 0}));
    assert_eq!(report["totals"]["bytes_fetched"], json!({"stock": 24, "egmerge": 32, "helped": 0, "hurt": 1}));
    assert_eq!(report["functions"][0]["name"], "holes");
    for metric in ["sgprs", "vgprs", "occupancy", "code_size", "waits", "vector_memory"] {
        assert!(report["functions"][0]["egmerge"][metric].as_u64() > Some(0), "{metric}");
    }
    let table = scratch.run(EGMERGE, "compare --gfx 10 --fail-on-regression all/deep").quiet();
    let row = table.lines().find(|line| line.starts_with("scalar loads")).unwrap();
    assert_eq!(row.split_whitespace().skip(2).collect::<Vec<_>>(), ["3", "2", "-33.33%", "1", "0"]);
}

#[test]
fn compare_fails_on_a_regression_when_asked() {
    let pair = "define i32 @pair(ptr addrspace(3) %p) {
  %q = getelementptr i32, ptr addrspace(3) %p, i32 9
  %a = load i32, ptr addrspace(3) %p
  %b = load i32, ptr addrspace(3) %q
  %c = mul i32 %a, %b
  ret i32 %c
}";
    let scratch = Scratch::with("in.ll", pair);
    let table = scratch.run(EGMERGE, "compare --gfx 10 in.ll --no-default-rules").quiet();
    assert!(table.contains("in.ll: pair: LDS instructions 1 -> 2"), "{table}");
    compare(&scratch, "in.ll --no-default-rules --fail-on-regression", 1);
    compare(&scratch, "in.ll --fail-on-regression", 0);
}

#[test]
fn compare_caches_by_content_and_flags() {
    let scratch = Scratch::with("in.ll", KERNEL);
    let stock_loads = |flags| {
        compare(&scratch, &format!("in.ll --cache cache {flags}"), 0)["totals"]["scalar_loads"]["stock"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(stock_loads(""), 3);
    let entry = fs::read_dir(scratch.path("cache")).unwrap().next().unwrap().unwrap().path();
    fs::write(&entry, fs::read_to_string(&entry).unwrap().replace("s_load", "s_nop")).unwrap();
    assert_eq!([stock_loads(""), stock_loads("-- -O3")], [0, 3]);
    scratch.write("in.ll", &KERNEL.replace("mul", "xor"));
    assert_eq!(stock_loads(""), 3);
}

#[test]
fn the_closed_loop_gives_up_a_merge_that_costs_occupancy() {
    // An llc that leaves the kernel a single wave unless both narrow loads are still there.
    let scratch = Scratch::with("in.ll", KERNEL);
    scratch.script(
        "llc",
        "llc-22 \"$@\" >raw || exit
         case $* in *-load*) grep -q 's_load_dword ' raw || exec sed 's/Occupancy: .*/Occupancy: 1/' raw; esac
         cat raw",
    );
    let open = compare(&scratch, "in.ll --llc ./llc --fail-on-regression", 1);
    assert_eq!((&open["harmed"], &open["totals"]["occupancy"]["hurt"]), (&json!(1), &json!(1)));
    assert_eq!(compare(&scratch, "in.ll --llc ./llc --closed-loop", 0)["harmed"], 0);
    let code = scratch.run(EGMERGE, "--gfx 10 in.ll --llc ./llc --emit asm").quiet();
    assert_eq!(opcodes(&code, "s_load"), ["s_load_dwordx4", "s_load_dword", "s_load_dword"]);
}
