//! Seeded mutations of MIR, rule files and cost tables, held to the properties of the fuzzers.

#[path = "fuzz/properties.rs"]
mod properties;
mod seeded;

use std::fs;
use std::path::Path;

use egmerge::soundness::Trial;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use seeded::trial;

#[rustfmt::skip]
const AWKWARD_WORDS: &[&str] = &[
    "", "0", "1", "-1", "3", "255", "4096", "2147483648", "4294967295", "-9223372036854775808", "18446744073709551616",
    "(", ")", "\"", "'", "%", "$", "?", "!", "#", ";", ",", ":", "::", "=", "[", "é", "\u{feff}", "\0", "\r", "\n", "\t",
    "---", "undef ", "killed ", "$noreg", "$exec", "$sgpr0", "%0", "%bb.0", ".sub1", ".lo16", ".sub30_sub31",
];

/// One change to a text. Words are runs of letters and digits, or single other characters.
#[derive(Clone, Debug)]
enum Mutation {
    /// Puts another word of the same kind in a word's place, which often keeps the syntax.
    Borrow(Index, Index),
    Replace(Index, &'static str),
    Insert(Index, &'static str),
    DropLine(Index),
    CopyLine(Index, Index),
    SwapLines(Index, Index),
    Truncate(Index),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let (at, word) = (any::<Index>, || select(AWKWARD_WORDS));
    prop_oneof![
        8 => (at(), at()).prop_map(|(to, from)| Mutation::Borrow(to, from)),
        3 => (at(), word()).prop_map(|(at, word)| Mutation::Replace(at, word)),
        2 => (at(), word()).prop_map(|(at, word)| Mutation::Insert(at, word)),
        2 => at().prop_map(Mutation::DropLine),
        2 => (at(), at()).prop_map(|(to, from)| Mutation::CopyLine(to, from)),
        2 => (at(), at()).prop_map(|(first, second)| Mutation::SwapLines(first, second)),
        1 => at().prop_map(Mutation::Truncate),
    ]
}

fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').unwrap_or(text.len());
        let (word, rest) = text.split_at(end.max(first.len_utf8()));
        words.push(word);
        text = rest;
    }
    words
}

fn kind(word: &str) -> Option<(bool, bool)> {
    let first = word.chars().next().filter(char::is_ascii_alphanumeric)?;
    Some((first.is_ascii_digit(), first.is_ascii_uppercase()))
}

impl Mutation {
    fn apply(&self, text: &str) -> String {
        let by_line = matches!(self, Self::DropLine(_) | Self::CopyLine(..) | Self::SwapLines(..));
        let mut parts = if by_line { text.split_inclusive('\n').collect() } else { words(text) };
        parts.push("end");
        let count = parts.len();
        match self {
            Self::Borrow(to, from) => {
                let to = (to.index(count)..count).find(|&at| kind(parts[at]).is_some()).unwrap();
                let alike: Vec<&str> = parts.iter().copied().filter(|part| kind(part) == kind(parts[to])).collect();
                parts[to] = *from.get(&alike);
            }
            Self::Replace(at, word) => parts[at.index(count)] = word,
            Self::Insert(at, word) => parts.insert(at.index(count), word),
            Self::DropLine(at) => parts[at.index(count)] = "",
            Self::CopyLine(to, from) => parts.insert(to.index(count), parts[from.index(count)]),
            Self::SwapLines(first, second) => parts.swap(first.index(count), second.index(count)),
            Self::Truncate(at) => parts.truncate(at.index(count) + 1),
        }
        parts[..parts.len() - 1].concat()
    }
}

/// Gives the shrunk input that makes `property` panic, if there is one.
fn falsify<S: Strategy>(inputs: S, cases: u64, property: impl Fn(&S::Value)) -> Option<S::Value> {
    let Trial { seed, cases } = trial(cases);
    let config = Config {
        cases: cases as u32,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&inputs, |input| {
        property(&input);
        Ok(())
    });
    result.err().map(|error| match error {
        TestError::Fail(_, input) => input,
        TestError::Abort(reason) => panic!("{reason}"),
    })
}

fn mutants(originals: Vec<String>) -> impl Strategy<Value = String> {
    let mutate = |(original, mutations): (String, Vec<Mutation>)| {
        mutations.iter().fold(original, |text, mutation| mutation.apply(&text))
    };
    (select(originals), prop::collection::vec(mutation(), 1..4)).prop_map(mutate)
}

fn survives_mutations(originals: Vec<String>, cases: u64, property: fn(&str)) {
    if let Some(text) = falsify(mutants(originals), cases, |text| property(text)) {
        panic!("the input was:\n{text}");
    }
}

fn files(directory: &str, extension: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn mutated_corpus_files() {
    survives_mutations(files("corpus", "mir"), 2000, properties::mir);
}

#[test]
fn mutated_generated_functions() {
    let originals = trial(100);
    survives_mutations(
        (0..originals.cases).map(|case| originals.recipe(case).to_mir()).collect(),
        1500,
        properties::mir,
    );
}

#[test]
fn mutated_rule_files() {
    survives_mutations(files("rewrites", "rules"), 600, properties::rules);
}

#[test]
fn mutated_cost_tables() {
    survives_mutations(files("rewrites", "toml"), 150, properties::costs);
}

#[test]
fn any_bytes_are_a_function() {
    let bytes = prop::collection::vec(any::<u8>(), 0..1600);
    assert!(falsify(bytes, 60, |bytes| properties::recipe(bytes)).is_none());
}
