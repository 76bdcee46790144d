//! `egmerge verify`: each kind of ill-formed instruction, beside its well-formed twin.

#[allow(dead_code)]
mod llvm_tools;

use egmerge::diagnostic::Severity;
use egmerge::target::TargetRequest;
use egmerge::verify::verify;
use llvm_tools::{EGMERGE, KERNEL, Scratch};

const IMAGE: &str =
    "%r:vreg_64 = IMAGE_LOAD_V2_V2 %xy, %image, 3, 0, 0, 0, 0, 0, 0, 0, implicit $exec :: (load (s64), addrspace 8)";

fn function(inst: &str) -> String {
    format!(
        "name: f
body: |
  bb.0:
    %xy:vreg_64 = COPY $vgpr0_vgpr1
    %image:sgpr_256 = IMPLICIT_DEF
    %buf:sgpr_128 = IMPLICIT_DEF
    {inst}
"
    )
}

/// `inst` is fine on `cpu`, but not with `old` replaced by `new`.
#[track_caller]
fn breaks(cpu: &str, inst: &str, (old, new): (&str, &str), message: &str) {
    let request = TargetRequest::cpu(cpu);
    assert_eq!(verify(&function(inst), &request), Ok(Vec::new()));
    rejects(cpu, &inst.replace(old, new), message);
}

#[track_caller]
fn rejects(cpu: &str, inst: &str, message: &str) {
    let text = function(inst);
    let found = verify(&text, &TargetRequest::cpu(cpu)).unwrap();
    let [only] = &found[..] else { panic!("{found:#?}") };
    assert!(only.severity == Severity::Error && only.message.contains(message), "{only:#?}");
    assert_eq!(only.span.unwrap().of(&text), inst);
}

#[test]
fn an_image_instruction_needs_a_memory_operand() {
    breaks("gfx900", IMAGE, (" :: (load (s64), addrspace 8)", ""), "missing memory operand");
}

#[test]
fn an_image_result_must_fit_dmask_d16_and_tfe() {
    breaks("gfx900", IMAGE, ("%image, 3", "%image, 1"), "has 2 data registers");
    breaks("gfx900", IMAGE, ("%image, 3", "%image, 7"), "make 3");
    breaks("gfx900", IMAGE, ("0, implicit", "1, implicit"), "make 1");
    breaks("gfx900", IMAGE, ("3, 0, 0, 0, 0", "3, 0, 0, 0, 1"), "make 3");
    breaks("gfx900", IMAGE, ("%r:vreg_64", "%r:vreg_96"), "has 3");
    breaks("gfx900", IMAGE, ("%image, 3", "%image, 19"), "more than four bits");
}

#[test]
fn a_gather_takes_one_channel() {
    let gather =
        IMAGE.replace("vreg_64 = IMAGE_LOAD_V2", "vreg_128 = IMAGE_GATHER4_V4").replace("%image, 3", "%image, %buf, 2");
    breaks("gfx900", &gather, ("%buf, 2", "%buf, 3"), "exactly one dmask bit");
}

#[test]
fn d16_needs_a_target_and_an_opcode_that_have_it() {
    breaks("gfx700", IMAGE, ("0, implicit", "1, implicit"), "gfx700 has no D16");
    let packed = IMAGE.replace("LOAD", "LOAD_PCK").replace("0, implicit", "implicit");
    breaks("gfx900", &packed, ("implicit", "1, implicit"), "has no D16 form");
}

#[test]
fn offsets_must_fit() {
    let buffer = "%r:vgpr_32 = BUFFER_LOAD_DWORD_OFFSET %buf, 0, 4095, 0, 0, implicit $exec :: (load (s32))";
    breaks("gfx900", buffer, ("4095", "4096"), "out of range");
    let global = "%r:vgpr_32 = GLOBAL_LOAD_DWORD %xy, -2048, 0, implicit $exec :: (load (s32))";
    breaks("gfx1030", global, ("-2048", "-2049"), "out of range");
    let pair = "%r:vreg_64 = DS_READ2_B32_gfx9 %xy.sub0, 0, 255, 0, implicit $exec :: (load (s32))";
    breaks("gfx900", pair, ("255", "256"), "out of range");
    let scalar = "%r:sreg_32 = S_BUFFER_LOAD_DWORD_IMM %buf, 255, 0 :: (load (s32))";
    breaks("gfx600", scalar, ("255", "256"), "out of range");
}

#[test]
fn the_cpu_must_have_the_opcode() {
    let three = "%r:sgpr_96 = S_BUFFER_LOAD_DWORDX3_IMM %buf, 0, 0 :: (load (s96))";
    assert_eq!(verify(&function(three), &TargetRequest::cpu("gfx1200")), Ok(Vec::new()));
    rejects("gfx1030", three, "gfx1030 has no S_BUFFER_LOAD_DWORDX3_IMM");
    rejects(
        "gfx600",
        "%r:vreg_96 = BUFFER_LOAD_DWORDX3_OFFSET %buf, 0, 0, 0, 0, implicit $exec :: (load (s96))",
        "has no",
    );
    rejects("gfx1100", IMAGE, "has no");
}

#[test]
fn an_ec_load_needs_an_early_clobber_result() {
    let load = "early-clobber %r:sgpr_64 = S_BUFFER_LOAD_DWORDX2_IMM_ec %buf, 0, 0 :: (load (s64))";
    breaks("gfx900", load, ("early-clobber ", ""), "early-clobber");
}

#[test]
fn copies_must_keep_their_size() {
    breaks("gfx900", "%r:vgpr_32 = COPY %xy.sub1", ("vgpr_32", "vreg_64"), "copies 32 bits into 64");
    breaks("gfx900", "%r:vgpr_32 = COPY %xy.sub1", ("sub1", "sub2"), "has no sub2");
    let sequence = "%r:vreg_96 = REG_SEQUENCE %xy, %subreg.sub0_sub1, %xy.sub0, %subreg.sub2";
    breaks("gfx900", sequence, ("sub0_sub1", "sub0"), "copies 64 bits into 32");
    breaks("gfx900", sequence, ("sub2", "sub1"), "writes sub1 twice");
}

#[test]
fn the_command_points_at_each_fault_and_exits_with_1() {
    let scratch = Scratch::with("good.mir", &function(IMAGE));
    assert_eq!(scratch.run(EGMERGE, "verify --gfx 9 good.mir").quiet(), "");
    scratch.run(EGMERGE, "verify --gfx 11 good.mir").says(1, "good.mir:7:5");
    scratch.write("odd.mir", &function(&IMAGE.replace("0, implicit", "0, 0, 0, 0, implicit")));
    scratch.run(EGMERGE, "verify --gfx 9 odd.mir").says(0, "warning: the operands of IMAGE_LOAD_V2_V2 fit no known");
    scratch.write("bad.mir", &function("%r = = COPY"));
    scratch.run(EGMERGE, "verify --gfx 9 bad.mir").says(2, "bad.mir:7:10");
}

#[test]
fn ir_is_checked_for_the_types_of_image_intrinsics() {
    let scratch = Scratch::with("good.ll", KERNEL);
    assert_eq!(scratch.run(EGMERGE, "verify good.ll").quiet(), "");
    scratch.write(
        "bad.ll",
        "target triple = \"amdgcn-amd-amdpal\"
define amdgpu_ps <2 x i16> @f(<8 x i32> inreg %image, i32 %x) {
  %r = call <2 x i16> @llvm.amdgcn.image.load.1d.v2i16.i32(i32 3, i32 %x, <8 x i32> %image, i32 0, i32 0)
  ret <2 x i16> %r
}
",
    );
    scratch.run(EGMERGE, "verify bad.ll").says(1, "bad.ll:3:");
    scratch.run("llvm-as-22", "--disable-verify bad.ll -o bad.bc").quiet();
    scratch.run(EGMERGE, "verify bad.bc").says(1, "image");
}
