//! The rules against the reference interpreter, and the interpreter against LLVM.
//!
//! `EGMERGE_TEST_SCALE=100` runs a hundred times as many functions, and `EGMERGE_TEST_SEED` others.

#[path = "fuzz/llc.rs"]
mod llc;
mod seeded;

use std::fs;
use std::path::{Path, PathBuf};

use egmerge::check::check;
use egmerge::egraph::{GUARDS, RuleSet};
use egmerge::extract::Costs;
use egmerge::soundness::{Counterexample, Problem, Trial, Verdict, compare, judge};
use egmerge::target::TargetRequest;
use egmerge::{Options, optimize};
use llc::{llc, support};
use rayon::prelude::*;
use seeded::trial;

/// Options under which the extractor takes alternatives that the real costs hide.
fn eager() -> Options {
    let table = "format = 1\n[all]\nscalar_dword = 0\nvector_dword = 0\nalu = 1\nvgpr_margin = 0\n";
    Options { costs: Costs::default().with_file(table).unwrap(), ..Options::default() }
}

fn is_proved(found: &Counterexample) -> bool {
    let judgements = || check(&found.before, &found.after, &TargetRequest::default()).unwrap();
    matches!(found.problem, Problem::Miscompile(_)) && judgements()[0].verdict.finding().is_none()
}

fn corpus_case(name: &str) -> (String, TargetRequest) {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("corpus/{name}.mir"))).unwrap();
    let target = support::corpus_options(&text).target;
    (text, target)
}

fn verdict_on_llvm(name: &str) -> Verdict {
    let (text, target) = corpus_case(name);
    let after = llc(&text, "si-load-store-opt", &target).unwrap();
    compare(&text, &after, &Options { target, ..Options::default() }, 24).unwrap()
}

#[test]
fn every_rule_fires_and_is_sound_and_proved() {
    let tally = trial(3000).test_rules(&Options::default()).unwrap_or_else(|found| panic!("\n{found}"));
    println!("{tally}");
    let is_rare = |(_, firings): &&(String, usize)| *firings < tally.functions / 1000;
    assert_eq!(tally.rules.iter().find(is_rare), None, "too few generated functions test this rule");
    assert!(tally.compared > tally.functions / 3, "too few functions change");
    assert!(tally.unrunnable < tally.compared / 50, "too many functions break their own promises");
}

#[test]
fn nothing_new_is_read_or_wrong_without_overfetch() {
    let options = Options { no_overfetch: true, ..Options::default() };
    let tally =
        Trial { seed: !trial(0).seed, ..trial(500) }.test_rules(&options).unwrap_or_else(|found| panic!("\n{found}"));
    assert!(tally.compared > tally.functions / 4);
}

/// Counterexamples that the search once found are kept, since some take minutes to find.
fn witness_path(rule: &str, guard: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/guards/{rule}.{guard}.mir"))
}

/// What goes wrong in the recorded function without the guard, and only then.
fn replay(rule: &str, guard: &str, no_overfetch: bool) -> Option<Box<Counterexample>> {
    let text = fs::read_to_string(witness_path(rule, guard)).ok()?;
    let guarded = Options { no_overfetch, ..eager() };
    judge(&text, &guarded).unwrap_or_else(|counterexample| panic!("\n{counterexample}"));
    judge(&text, &Options { rules: guarded.rules.without_guard(rule, guard), no_check: true, ..guarded }).err()
}

fn has_witness(rule: &str, guard: &str) -> bool {
    [false, true].into_iter().any(|no_overfetch| replay(rule, guard, no_overfetch).is_some())
}

#[test]
fn the_validator_proves_no_recorded_counterexample() {
    let rules = RuleSet::builtin();
    let guards = rules.rules().iter().flat_map(|rule| rule.guard_names().into_iter().map(|guard| (&rule.name, guard)));
    let proved = guards.filter(|(rule, guard)| replay(rule, guard, false).is_some_and(|found| is_proved(&found)));
    assert_eq!(proved.collect::<Vec<_>>(), [], "the validator proves the wrong output in these files of tests/guards");
}

#[test]
fn every_guard_is_needed() {
    let options = eager();
    let needless = options.rules.rules().par_iter().flat_map_iter(|rule| {
        let open: Vec<&str> = rule.guard_names().into_iter().filter(|guard| !has_witness(&rule.name, guard)).collect();
        let found = trial(20_000).drop_guards(&options, rule, &open);
        open.into_iter().zip(found).filter_map(|(guard, found)| {
            let Some(counterexample) = found else { return Some(format!("{} without {guard}", rule.name)) };
            if std::env::var_os("EGMERGE_TEST_RECORD").is_some() {
                fs::write(witness_path(&rule.name, guard), counterexample.to_string()).unwrap();
            }
            None
        })
    });
    assert_eq!(needless.collect::<Vec<_>>(), [""; 0], "no generated function shows that these guards are needed");
}

#[test]
fn without_the_tfe_guard_the_search_finds_a_lost_status_dword() {
    let options = Options::default();
    let rule = options.rules.rules().iter().find(|rule| rule.name == "image-merge").unwrap();
    let found = Trial { seed: 0, cases: 2000 }.drop_guards(&options, rule, &["no-tfe"]).remove(0).unwrap();
    let reads = |text: &str| text.lines().filter(|line| line.contains(" = IMAGE_")).count();
    assert!(matches!(found.problem, Problem::Miscompile(_)), "{found}");
    assert_eq!((reads(&found.before), reads(&found.after)), (2, 1), "{found}");
}

#[test]
fn the_rules_are_sound_when_only_the_number_of_accesses_costs() {
    let trial = Trial { seed: trial(0).seed.wrapping_add(1 << 32), ..trial(500) };
    trial.test_rules(&eager()).unwrap_or_else(|found| panic!("\n{found}"));
}

#[test]
fn the_validator_proves_nothing_that_the_interpreter_refutes() {
    let (trial, builtin) = (trial(1500), RuleSet::builtin());
    let is_refuted = |case: &u64| {
        let guard = GUARDS[*case as usize % GUARDS.len()].name;
        let rules = builtin.rules().iter().fold(builtin.clone(), |rules, rule| rules.without_guard(&rule.name, guard));
        let options = Options { rules, no_check: true, ..Options::default() };
        judge(&trial.recipe(*case).to_mir(), &options)
            .inspect_err(|found| assert!(!is_proved(found), "\n{found}"))
            .is_err()
    };
    assert!((0..trial.cases).into_par_iter().filter(is_refuted).count() > 20);
}

#[test]
fn llc_accepts_generated_functions_and_what_becomes_of_them() {
    let (trial, options) = (trial(120), Options::default());
    (0..trial.cases).into_par_iter().for_each(|case| {
        let before = trial.recipe(case).to_mir();
        let after = optimize(&before, &options).unwrap().text;
        for text in [&before, &after].into_iter().skip(usize::from(before == after)) {
            llc(text, "none", &options.target).unwrap_or_else(|message| panic!("case {case}:\n{text}\n{message}"));
        }
    });
}

/// Runs `egmerge rules` with a folder that holds one file of rules.
fn rules_command(action: &[&str], rules: &str, flags: &[&str]) -> (Option<i32>, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.rules"), rules).unwrap();
    let arguments = [&["rules"], action, &[folder.path().to_str().unwrap(), "--no-default-rules"], flags].concat();
    let output = support::run(env!("CARGO_BIN_EXE_egmerge"), &arguments, "");
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn scalar_rule(guards: &str) -> String {
    format!(
        "(rule mine \"Merge.\" (load ?src ?want ?here) => (part (read ?src ?wide ?there) ?want ?here) (on scalar)
           (for ?wide (exact-ranges ?want ?here)) (for ?there (places-in-block ?wide ?here))
           (if (unordered ?src) (readable ?wide ?there) {guards}))"
    )
}

#[test]
fn rules_test_passes_a_sound_rule_that_fires() {
    let sound = scalar_rule("(same-memory ?here ?there)");
    let (status, table, _) = rules_command(&["test"], &sound, &["--cases", "100"]);
    assert!(status == Some(0) && table.contains("  mine\n100 functions"), "{table}");
    let (status, _, message) =
        rules_command(&["test"], &sound.replace("(on scalar)", "(on scratch) (gfx 6 6)"), &["--cases", "20"]);
    assert!(status == Some(1) && message.contains("`mine` never fired"), "{message}");
    let (status, _, message) = rules_command(&["test"], &sound, &["--gfx", "9"]);
    assert!(status == Some(2) && message.contains("their own CPU"), "{message}");
    let (_, list, _) = rules_command(&["list", "--rules"], &sound, &[]);
    assert_eq!(list, "mine\n    Merge.\n    if unordered, readable, same-memory\n");
}

#[test]
fn rules_test_prints_a_short_counterexample_that_can_be_replayed() {
    let unsound = scalar_rule("");
    let (status, function, message) = rules_command(&["test"], &unsound, &["--no-check"]);
    assert!(status == Some(1) && message.contains("the output is wrong"), "{message}");
    assert!(function.lines().filter(|line| line.starts_with("    ")).count() < 20, "{function}");
    let mut rules = RuleSet::empty();
    rules.add_file("mine.rules", &unsound).unwrap();
    let replayed = judge(&function, &Options { rules, ..Options::default() }).unwrap_err();
    assert!(matches!(replayed.problem, Problem::Miscompile(_)), "{replayed}");
}

#[test]
fn the_interpreter_catches_llvms_miscompiles() {
    for (name, symptom) in [
        ("keep-ds-gds-differs", "unmapped"),
        ("keep-ds-gds-stays-gds", "unmapped"),
        ("keep-global-exec-lo-changed", "unmapped"),
        ("keep-global-nontemporal-differs", "under cache policy"),
        ("keep-global-store-exec-lo-changed", "written"),
        ("keep-image-dim-differs", "became"),
        ("keep-image-lwe-second", "wrong size"),
        ("keep-image-tfe-second-gfx12", "wrong size"),
        ("keep-image-tfe-second-untied", "wrong size"),
        ("keep-tbuffer-16bit-three-stores", "newly written"),
        ("keep-tbuffer-format-narrower", "became"),
        ("keep-tbuffer-strict-bounds", "became 0x0"),
        ("merge-image-around-tfe", "wrong size"),
        ("merge-image-d16-packed", "need 2 data registers"),
        ("merge-sload-xnack-lower-offset", "XNACK"),
    ] {
        let verdict = verdict_on_llvm(name);
        assert!(matches!(&verdict, Verdict::Differs(why) if why.contains(symptom)), "{name}: {verdict:?}");
    }
}

#[test]
fn a_promise_holds_of_the_pointer_that_was_loaded_after_a_fence() {
    let (before, target) = corpus_case("merge-uniform-byte-behind-a-fence");
    let options = Options { target, ..Options::default() };
    let after = optimize(&before, &options).unwrap().text;
    let is_wrong = |before: &str| matches!(compare(before, &after, &options, 24).unwrap(), Verdict::Differs(_));
    assert_eq!([is_wrong(&before), is_wrong(&before.replace("dereferenceable ", ""))], [false, true]);
}

#[test]
fn a_promised_byte_maps_its_aligned_dword() {
    let is_wrong = |promised: u32| {
        let function = |body: &str| {
            format!(
                "--- |\n  define amdgpu_ps void @f(ptr addrspace(1) inreg dereferenceable({promised}) %p) {{\n    ret void\n  }}\n\
                 ...\n---\nname: f\nbody: |\n  bb.0:\n    %0:sgpr_64 = COPY $sgpr0_sgpr1\n    {body}\n    S_ENDPGM 0\n"
            )
        };
        let load = "%1:sgpr_64 = S_LOAD_DWORDX2_IMM %0, 0, 0 :: (load (s64), align 1, addrspace 1)";
        matches!(
            compare(&function(""), &function(load), &support::options("gfx1030"), 24).unwrap(),
            Verdict::Differs(_)
        )
    };
    assert_eq!([8, 4].map(is_wrong), [false, true]);
}

#[test]
fn the_interpreter_accepts_llvms_correct_merges() {
    for name in [
        "merge-buffer-bothen-store",
        "merge-ds-rebase",
        "merge-ds-write2-b64",
        "merge-flat-load",
        "merge-global-saddr",
        "merge-global-stores",
        "merge-image-four-channels",
        "merge-sbuffer-sgpr-imm",
        "merge-sload-dword-units-gfx6",
        "merge-sload-xnack-ec",
        "merge-tbuffer-xyzw-gfx10",
    ] {
        let verdict = verdict_on_llvm(name);
        assert!(matches!(verdict, Verdict::Same { runs: 12.. }), "{name}: {verdict:?}");
    }
}
