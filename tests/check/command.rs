//! `egmerge check` as a command: its messages and exit codes.

use crate::llvm_tools::{EGMERGE, Ran, Scratch, finish};

fn function(name: &str, offset: u32) -> String {
    format!(
        "---
name: {name}
body: |
  bb.0:
    %0:sreg_32 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, {offset}, 0 :: (invariant load (s32), addrspace 4)
    S_ENDPGM 0, implicit %0
...
"
    )
}

fn check(before: &str, after: &str) -> Ran {
    let scratch = Scratch::with("before.mir", before);
    scratch.write("after.mir", after);
    scratch.run(EGMERGE, "check --gfx 10 before.mir after.mir")
}

#[test]
fn functions_are_paired_by_name_whatever_the_line_endings() {
    let (first, second) = (function("f", 0), function("'größe'", 4));
    let after = format!("\u{feff}{}{first}", second.replace("%0", "%7")).replace('\n', "\r\n");
    assert_eq!(check(&(first + &second), after.trim_end()).quiet(), "2 proved, 0 refuted, 0 unknown\n");
}

#[test]
fn a_refutation_names_the_function_the_byte_and_both_instructions() {
    let ran =
        check(&(function("f", 0) + &function("g", 0) + &function("h", 0)), &(function("f", 0) + &function("g", 4)));
    let expected = "\
refuted: g: dword 0 of %0 in S_ENDPGM was byte 0 of a load and is byte 4 of a load
  before.mir:12:5: %0:sreg_32 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 0, 0 :: (invariant load (s32), addrspace 4)
  after.mir:12:5: %0:sreg_32 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 4, 0 :: (invariant load (s32), addrspace 4)
unknown: h: the second file lacks this function
1 proved, 1 refuted, 1 unknown
";
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(1), expected));
}

#[test]
fn unknown_is_not_success() {
    let ran = check(&function("f", 0), &(function("f", 0) + &function("new", 0)));
    assert_eq!(
        (ran.code, ran.stdout.as_str()),
        (Some(3), "unknown: new: the first file lacks this function\n1 proved, 0 refuted, 1 unknown\n")
    );
}

#[test]
fn bad_input_is_reported_in_its_own_file() {
    let (good, bad) = (function("f", 0), function("f", 0).replace("addrspace 4)", "addrspace"));
    check(&bad, &good).says(2, "before.mir:5:");
    check(&good, &bad).says(2, "after.mir:5:");
    check("", "").says(2, "no function");
    let scratch = Scratch::with("in.mir", &good);
    scratch.run(EGMERGE, "check in.mir in.mir").says(2, "names no target-cpu");
    scratch.run(EGMERGE, "check --gfx 9 in.mir absent.mir").says(2, "cannot read absent.mir");
    scratch.run(EGMERGE, "check --gfx 9 - -").says(2, "only one");
}

#[test]
fn either_text_can_be_piped() {
    let scratch = Scratch::with("in.mir", &function("f", 0));
    let piped = std::fs::File::open(scratch.path("in.mir")).unwrap();
    assert_eq!(
        finish(scratch.command(EGMERGE, "check --gfx 9 in.mir -").stdin(piped)).quiet(),
        "1 proved, 0 refuted, 0 unknown\n"
    );
}
