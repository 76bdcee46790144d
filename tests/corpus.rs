//! Each file of `corpus/` is a test. Its header says what to expect:
//!
//! ```text
//! # cpu: gfx900
//! # mattr: +xnack                 optional
//! # options: --no-overfetch       optional; also --relaxed-bounds
//! # expect: REGEX COUNT           COUNT lines of the output's bodies match
//! # expect-in: bb.N REGEX COUNT   the same within one block
//! # fires: RULE                   the rule takes part in a merge
//! # why: one sentence
//! ```
//!
//! Every output must also be proved, pass llc's verifier, keep the bytes of what is not
//! rewritten, and not depend on how the file was saved.

mod support;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use egmerge::egraph::RuleSet;
use egmerge::{Optimized, Options, optimize};
use libtest_mimic::{Arguments, Trial};
use regex::Regex;

struct Case {
    text: String,
    options: Options,
}

impl Case {
    fn read(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        Self { options: support::corpus_options(&text), text }
    }

    fn header(&self, key: &str) -> impl Iterator<Item = &str> {
        support::header(&self.text, key)
    }

    fn optimize(&self, text: &str) -> Optimized {
        optimize(text, &self.options).unwrap()
    }

    fn run(&self) {
        let optimized = self.optimize(&self.text);
        let output = &optimized.text;
        let warnings: Vec<_> = optimized.functions.iter().flat_map(|function| &function.warnings).collect();
        assert!(warnings.is_empty(), "{warnings:?}");

        let anywhere = self.header("expect").map(|expectation| (None, expectation));
        let in_block =
            self.header("expect-in").map(|line| line.split_once(' ').map(|(block, rest)| (Some(block), rest)).unwrap());
        let expectations: Vec<_> = anywhere.chain(in_block).collect();
        assert!(!expectations.is_empty(), "the file expects nothing");
        for (block, expectation) in expectations {
            let (pattern, count) = expectation.rsplit_once(' ').unwrap();
            let regex = Regex::new(pattern).unwrap();
            let found = body_lines(output)
                .filter(|(within, line)| block.is_none_or(|block| block == *within) && regex.is_match(line));
            assert_eq!(found.count(), count.parse::<usize>().unwrap(), "lines that match /{pattern}/ in\n{output}");
        }
        for rule in self.header("fires") {
            assert!(fired(&optimized).contains(rule), "{rule} is not among {:?}", fired(&optimized));
        }
        support::assert_verifies("llc-22", &self.options.target, output);

        let edited = optimized
            .functions
            .iter()
            .flat_map(|function| &function.edits)
            .filter(|edit| !matches!(edit, egmerge::mir::Edit::Insert(..)));
        let mut rest = output.lines();
        let lost = self
            .text
            .lines()
            .filter(|line| rest.clone().position(|other| other == *line).map(|at| rest.nth(at)).is_none());
        assert!(lost.count() <= edited.count(), "a line changed without an edit:\n{output}");

        let savings: [fn(&str) -> String; 4] = [
            |text| text.replace('\n', "\r\n"),
            |text| format!("\u{feff}{text}"),
            |text| text.trim_end().to_owned(),
            |text| text.trim_end().trim_end_matches("...").trim_end().to_owned(),
        ];
        for save in savings {
            assert_eq!(self.optimize(&save(&self.text)).text, save(output));
        }
    }
}

/// The lines of all function bodies, each with its block's label.
fn body_lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let (mut in_body, mut block) = (false, "");
    text.lines().filter_map(move |line| {
        if line.starts_with(|first: char| !first.is_whitespace()) {
            in_body = line.starts_with("body:");
            return None;
        }
        if let Some(label) = line.trim().strip_suffix(':').filter(|label| label.starts_with("bb.")) {
            block = label;
        }
        in_body.then_some((block, line))
    })
}

fn fired(optimized: &Optimized) -> BTreeSet<String> {
    optimized.functions.iter().flat_map(|function| &function.merges).flat_map(|merge| merge.rules.clone()).collect()
}

fn every_rule_fires(paths: &[PathBuf]) {
    let cases = paths.iter().map(|path| Case::read(path));
    let seen: BTreeSet<String> = cases.flat_map(|case| fired(&case.optimize(&case.text))).collect();
    for rule in RuleSet::builtin().rules() {
        assert!(seen.contains(&rule.name), "no file makes {} fire", rule.name);
    }
}

fn nothing_changes_without_rules(paths: &[PathBuf]) {
    for mut case in paths.iter().map(|path| Case::read(path)) {
        case.options.rules = RuleSet::empty();
        assert_eq!(case.optimize(&case.text).text, case.text);
    }
}

fn main() {
    let paths = support::corpus_paths();
    let trial = |name: &str, test: Box<dyn FnOnce() + Send>| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let mut trials = Vec::new();
    for path in paths.clone() {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        trials.push(trial(&name, Box::new(move || Case::read(&path).run())));
    }
    let whole = [
        ("every-rule-fires", every_rule_fires as fn(&[PathBuf])),
        ("nothing-changes-without-rules", nothing_changes_without_rules),
    ];
    for (name, test) in whole {
        let paths = paths.clone();
        trials.push(trial(name, Box::new(move || test(&paths))));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
