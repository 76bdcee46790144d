//! The plugin inside stock llc-22 and clang-22.

#[path = "../llvm_tools/mod.rs"]
mod llvm_tools;
mod registers;

use llvm_tools::{EGMERGE, KERNEL, Ran, Scratch, finish, opcodes};

/// A folder with `text` as `name`, and a link to the plugin.
fn with_plugin(name: &str, text: &str) -> Scratch {
    let scratch = Scratch::with(name, text);
    let plugin = scratch.run(EGMERGE, "plugin").quiet();
    std::os::unix::fs::symlink(plugin.trim_end(), scratch.path("plugin.so")).unwrap();
    scratch
}

fn llc(scratch: &Scratch, flags: &str) -> Ran {
    scratch.run("llc-22", &format!("-verify-machineinstrs in.ll -o - {flags}"))
}

fn plugged(scratch: &Scratch, flags: &str) -> Ran {
    llc(scratch, &format!("-load ./plugin.so {flags}"))
}

/// Calls, inline assembly, a stack slot, LDS, an atomic, a loop and names that need quotes.
const VARIED: &str = r#"target triple = "amdgcn-amd-amdhsa"
@tile = internal addrspace(3) global [64 x i32] poison
@0 = addrspace(4) constant [4 x i32] [i32 3, i32 1, i32 4, i32 1]
declare void @outside(ptr addrspace(5), i32)

define i32 @"gr\C3\BC\C3\9F 'dich', \22du\22"(ptr addrspace(1) %p) noinline {
  %q = getelementptr i32, ptr addrspace(1) %p, i64 1
  %a = load i32, ptr addrspace(1) %p
  %b = load i32, ptr addrspace(1) %q
  %c = call i32 asm sideeffect "v_xor_b32 $0, $1, $2 ; {a, \22b\22} :: c", "=v,v,v"(i32 %a, i32 %b)
  ret i32 %c
}

define amdgpu_kernel void @varied(ptr addrspace(1) %p, ptr addrspace(4) %table, i32 %n) {
entry:
  %slot = alloca [8 x i32], addrspace(5)
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr i32, ptr addrspace(3) @tile, i32 %id
  %beyond = getelementptr i32, ptr addrspace(3) %at, i32 5
  store i32 %i, ptr addrspace(3) %at
  store i32 %n, ptr addrspace(3) %beyond
  fence syncscope("workgroup") release
  %digit = getelementptr i32, ptr addrspace(4) @0, i32 %i
  %d = load i32, ptr addrspace(4) %digit
  %old = atomicrmw add ptr addrspace(1) %p, i32 %d syncscope("agent") monotonic
  store i32 %old, ptr addrspace(5) %slot
  %next = add i32 %i, 1
  %done = icmp eq i32 %next, %n
  br i1 %done, label %exit, label %loop
exit:
  %far = getelementptr i32, ptr addrspace(4) %table, i64 3
  %x = load i32, ptr addrspace(4) %table
  %y = load i32, ptr addrspace(4) %far
  %z = call i32 @"gr\C3\BC\C3\9F 'dich', \22du\22"(ptr addrspace(1) %p)
  %xy = mul i32 %x, %y
  %all = xor i32 %xy, %z
  call void @outside(ptr addrspace(5) %slot, i32 %all)
  ret void
}
"#;

const CPUS: [&str; 6] = ["gfx700", "gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1200"];

fn targets() -> impl Iterator<Item = String> {
    CPUS.into_iter().flat_map(|cpu| [0, 1].map(|global| format!("-mcpu={cpu} -global-isel={global}")))
}

#[test]
fn without_rules_it_only_leaves_out_llvms_pass() {
    let scratch = with_plugin("in.ll", VARIED);
    for target in targets() {
        let without_pass = llc(&scratch, &format!("{target} -mattr=-load-store-opt")).quiet();
        assert_eq!(plugged(&scratch, &format!("{target} -egmerge-no-default-rules")).quiet(), without_pass, "{target}");
    }
    let stock = llc(&scratch, "-mcpu=gfx900").quiet();
    assert_ne!(plugged(&scratch, "-mcpu=gfx900 -egmerge-no-default-rules").quiet(), stock);
}

#[test]
fn it_merges_with_both_selectors_and_keeps_the_interface() {
    for text in [KERNEL, VARIED] {
        let scratch = with_plugin("in.ll", text);
        for target in targets() {
            let (stock, merged) = (llc(&scratch, &target).quiet(), plugged(&scratch, &target).quiet());
            if text == KERNEL {
                assert!(opcodes(&merged, "s_load").len() < opcodes(&stock, "s_load").len(), "{target}:\n{merged}");
            }
            let interface = |assembly: &str| egmerge::llvm::measure(assembly).pop().unwrap().interface;
            assert!(interface(&stock).iter().any(|line| line.starts_with(".amdhsa_user_sgpr_count")));
            assert_eq!(interface(&merged), interface(&stock), "{target}");
        }
    }
}

#[test]
fn it_leaves_alone_what_is_not_its_job() {
    let optnone = KERNEL.replace("%out) {", "%out) noinline optnone {");
    let host = "define i32 @f(ptr %p) {\n  %a = load i32, ptr %p\n  ret i32 %a\n}\n";
    for (text, flags) in [(KERNEL, "-mcpu=gfx900 -O0"), (&optnone, "-mcpu=gfx900"), (host, "-mtriple=x86_64")] {
        let scratch = with_plugin("in.ll", text);
        assert_eq!(plugged(&scratch, flags).quiet(), llc(&scratch, flags).quiet(), "{flags}");
    }
}

#[test]
fn options_reach_the_optimizer() {
    let scratch = with_plugin("in.ll", KERNEL);
    let loads = |flags| opcodes(&plugged(&scratch, &format!("-mcpu=gfx1030 {flags}")).quiet(), "s_load").len();
    let flags = ["", "-egmerge-no-overfetch", "-egmerge-restrain=untouched:holes", "-egmerge-restrain=untouched:other"];
    assert_eq!(flags.map(loads), [2, 3, 3, 2]);
    plugged(&scratch, "-mcpu=gfx1030 -egmerge-rules=absent").says(1, "absent");
    plugged(&scratch, "-mcpu=gfx1030 -egmerge-restrain=firmly:holes").says(1, "LEVEL:FUNCTION");
}

#[test]
fn alias_facts_reach_the_optimizer() {
    // The first load is used before the store, so the two merge only if the second may pass it.
    let template = r#"target triple = "amdgcn-amd-amdhsa"
define i32 @f(ptr addrspace(1) ARGUMENT %in, ptr addrspace(1) %out) {
  %a = load i32, ptr addrspace(1) %in LOAD
  store i32 %a, ptr addrspace(1) %out STORE
  %next = getelementptr inbounds i32, ptr addrspace(1) %in, i64 1
  %b = load i32, ptr addrspace(1) %next LOAD
  ret i32 %b
}
!0 = distinct !{!0}
!1 = distinct !{!1, !0}
!2 = distinct !{!2, !0}
!3 = !{!1}
!4 = !{!2}
"#;
    for (argument, load, store, loads) in [
        ("", "", "", 2),
        ("noalias", "", "", 1),
        ("", ", !alias.scope !3", ", !noalias !3", 1),
        ("", ", !alias.scope !3", ", !noalias !4", 2),
    ] {
        let text = template.replace("ARGUMENT", argument).replace("LOAD", load).replace("STORE", store);
        let flags = "-mcpu=gfx1030 -amdgpu-load-store-vectorizer=0 -combiner-global-alias-analysis=0";
        let assembly = plugged(&with_plugin("in.ll", &text), flags).quiet();
        assert_eq!(opcodes(&assembly, "global_load").len(), loads, "{text}{assembly}");
    }
}

#[test]
fn a_dereferenceable_argument_lets_a_load_leave_its_branch() {
    let template = r#"target triple = "amdgcn-amd-amdpal"
define amdgpu_ps float @f(ptr addrspace(6) inreg PROMISE %short, i32 inreg %flag) #0 {
entry:
  %low = ptrtoint ptr addrspace(6) %short to i32
  %halves = insertelement <2 x i32> <i32 poison, i32 -32768>, i32 %low, i64 0
  %address = bitcast <2 x i32> %halves to i64
  %table = inttoptr i64 %address to ptr addrspace(4)
  %a = load float, ptr addrspace(4) %table, align 4
  %skip = icmp eq i32 %flag, 0
  br i1 %skip, label %done, label %more
more:
  %next = getelementptr inbounds i8, ptr addrspace(4) %table, i64 4
  %b = load float, ptr addrspace(4) %next, align 4
  %c = fdiv float %a, %b
  br label %done
done:
  %r = phi float [ %a, %entry ], [ %c, %more ]
  ret float %r
}
attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
"#;
    for (promise, loads) in [("", 2), ("dereferenceable(4)", 2), ("dereferenceable(8)", 1)] {
        let assembly = plugged(&with_plugin("in.ll", &template.replace("PROMISE", promise)), "-mcpu=gfx1030").quiet();
        assert_eq!(opcodes(&assembly, "s_load").len(), loads, "{promise}: {assembly}");
    }
}

const OPENCL: &str = "kernel void scale(constant int *factors, global int *out) {
    int first = factors[0];
    int last = factors[3];
    *out = first * last;
}
";
const OPENCL_FLAGS: &str = "-target amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib -O2 -S in.cl -o -";

#[test]
fn clang_compiles_opencl_with_remarks_and_options() {
    let scratch = with_plugin("in.cl", OPENCL);
    let clang = |flags| scratch.run("clang-22", &format!("{OPENCL_FLAGS} {flags}"));
    let stock = opcodes(&clang("").quiet(), "s_load").len();
    let merged =
        clang("-fplugin=./plugin.so -Rpass=egmerge").says(0, "in.cl:2:17: remark: S_LOAD_DWORDX4_IMM replaces");
    assert!(opcodes(&merged.stdout, "s_load").len() < stock);
    assert_eq!(opcodes(&clang("-fplugin=./plugin.so -mllvm -egmerge-no-overfetch").quiet(), "s_load").len(), stock);
}

#[test]
fn clang_compiles_hip() {
    let source = "__attribute__((device, used)) int pick(const int __attribute__((address_space(3))) *tile) {
    return tile[0] * tile[9];
}
";
    let scratch = with_plugin("in.hip", source);
    let flags = "--offload-arch=gfx90a --offload-device-only -nogpulib -nogpuinc -O2 -S in.hip -o - -Rpass=egmerge";
    let compiled =
        scratch.run("clang-22", &format!("{flags} -fplugin=./plugin.so")).says(0, "DS_READ2_B32_gfx9 replaces");
    assert_eq!(opcodes(&compiled.stdout, "ds_"), ["ds_read2_b32"]);
}

#[test]
fn debug_info_and_memory_metadata_survive() {
    let source = "kernel void swap(global const int *restrict in, local int *tile, global int *restrict out) {
    int a = tile[0];
    int b = tile[9];
    *out = a * b + in[0] * in[3];
}
";
    let scratch = with_plugin("in.cl", source);
    let clang = |flags| scratch.run("clang-22", &format!("{OPENCL_FLAGS} {flags}")).quiet();
    let (plain, debug) = (clang("-fplugin=./plugin.so"), clang("-fplugin=./plugin.so -g"));
    for unit in ["s_", "ds_", "v_", "global_"] {
        assert_eq!(opcodes(&debug, unit), opcodes(&plain, unit), "-g changes the code");
    }

    scratch.write("in.ll", &clang("-g -emit-llvm"));
    let mir = plugged(&scratch, "-mcpu=gfx1030 -stop-after=egmerge").quiet();
    let after: Vec<&str> = mir.lines().skip_while(|line| !line.contains("DS_READ2_B32")).take(5).collect();
    for kept in ["debug-location !", "from %ir.", "!tbaa !", "!noalias !"] {
        assert!(after[0].contains(kept), "{kept}: {after:#?}");
    }
    assert_eq!(after.iter().filter(|line| line.contains("DBG_VALUE %")).count(), 2, "{after:#?}");
}

/// Compiles two kernels with a copy of the plugin whose optimizer is this script, if any.
fn expect_unmerged(optimizer: Option<&str>, warning: &str) {
    let second = KERNEL.split_once('\n').unwrap().1.replace("@holes", "@second");
    let scratch = with_plugin("in.ll", &format!("{KERNEL}{second}"));
    scratch.run("cp", "plugin.so copy.so").quiet();
    optimizer.inspect(|script| scratch.script("egmerge", script));
    let compiled = llc(&scratch, "-mcpu=gfx900 -load ./copy.so").says(0, warning);
    for function in ["holes", "second"] {
        assert!(compiled.stderr.contains(&format!("warning: egmerge: in function {function}: left unmerged")));
    }
    assert_eq!(compiled.stdout, llc(&scratch, "-mcpu=gfx900 -mattr=-load-store-opt").quiet());
}

#[test]
fn a_failing_optimizer_costs_only_a_warning() {
    expect_unmerged(None, "cannot run");
    expect_unmerged(Some("exit 0"), "stopped without an answer");
    expect_unmerged(Some("read header; kill -9 $$"), "stopped without an answer");
    expect_unmerged(Some(&format!("exec '{EGMERGE}' serve older")), "another version of egmerge");
}

#[test]
fn one_bad_edit_cancels_all() {
    for (edit, warning) in [
        ("gibberish", "malformed"),
        ("insert 1 NO_SUCH_OPCODE %%900", "NO_SUCH_OPCODE"),
        ("insert 1 %%900 = IMPLICIT_DEF", "no allocatable class"),
        ("insert 1 ; nothing", "not one instruction"),
        ("remove 9999", "does not fit"),
        ("operand 0 KILL 7, 0", "does not fit"),
    ] {
        let script = format!("printf '\\nremove 0\\ninsert 2 S_NOP 3\\n{edit}\\nend\\n'; cat >/dev/null");
        expect_unmerged(Some(&script), warning);
    }
}

#[test]
fn what_is_missing_is_named() {
    let scratch = Scratch::with("in.ll", KERNEL);
    let plugin = |arguments, variable, value: &str| {
        finish(scratch.command(EGMERGE, arguments).env("XDG_CACHE_HOME", scratch.path("cache")).env(variable, value))
    };
    plugin("plugin", "PATH", "").says(2, "install LLVM 22");
    plugin("plugin --llc llc-19", "CXX", "c++").says(2, "needs LLVM 22 or later");
    plugin("plugin", "CXX", "./absent").says(2, "needs a C++ compiler");
    scratch.script("llc", "exec llc-22 \"$@\"");
    scratch.script("llvm-config", "echo no-headers-here");
    plugin("plugin --llc ./llc", "CXX", "c++").says(2, "llvm-22-dev");
}

#[test]
fn a_built_plugin_is_reused() {
    let scratch = with_plugin("in.ll", KERNEL);
    let again = finish(scratch.command(EGMERGE, "plugin").env("CXX", "false")).quiet();
    assert_eq!(std::fs::read_link(scratch.path("plugin.so")).unwrap().to_str(), Some(again.trim_end()));
}
