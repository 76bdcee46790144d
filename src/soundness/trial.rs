//! The soundness properties. Case number N of a seed is always the same function, whatever the
//! rules and the number of threads.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rayon::prelude::*;

use super::generate::prunings;
use super::machine::mix;
use super::{Recipe, Verdict, compare};
use crate::egraph::Rule;
use crate::isa::Family;
use crate::{Optimized, Options, optimize};

/// In how many worlds each changed function runs.
const WORLDS: u64 = 16;

/// What is wrong with the optimized form of a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// The interpreter tells it from the input.
    #[error("the output is wrong: {0}")]
    Miscompile(String),
    /// The interpreter sees no difference, but the validator has no proof.
    #[error("the validator does not prove the output: {0}")]
    Unproved(String),
    /// It is no worse than the input, but a rule claims to have legalized a load and has not.
    #[error("the output still cannot be selected: {0}")]
    Unselectable(String),
    /// There is no output.
    #[error("the optimizer failed: {0}")]
    Failure(String),
}

/// A function that the rules get wrong.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// The function, as a MIR file that names its CPU.
    pub before: String,
    /// What the optimizer made of it with the validator off.
    pub after: String,
    /// The rules that took part.
    pub rules: Vec<String>,
    /// What is wrong.
    pub problem: Problem,
}

/// A MIR file: the function, with the problem and the changed lines as comments.
impl fmt::Display for Counterexample {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.problem.to_string().lines().try_for_each(|line| writeln!(out, "# {line}"))?;
        writeln!(out, "# rules: {}", self.rules.join(", "))?;
        for change in similar::TextDiff::from_lines(&self.before, &self.after).iter_all_changes() {
            if change.tag() != similar::ChangeTag::Equal && !self.after.is_empty() {
                writeln!(out, "# {} {}", change.tag(), change.value().trim())?;
            }
        }
        out.write_str(&self.before)
    }
}

/// What a trial without a counterexample covered.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The functions that were generated.
    pub functions: usize,
    /// Those that the optimizer changed, and that ran in at least one world.
    pub compared: usize,
    /// Those that it changed, but that broke their own promises in every world.
    pub unrunnable: usize,
    /// Every rule of the set, with the number of compared functions in which it fired.
    pub rules: Vec<(String, usize)>,
}

impl Tally {
    /// The rules that no function tested.
    pub fn idle_rules(&self) -> Vec<&str> {
        self.rules.iter().filter(|(_, firings)| *firings == 0).map(|(name, _)| name.as_str()).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (name, firings) in &self.rules {
            writeln!(out, "{firings:>7}  {name}")?;
        }
        let Self { functions, compared, unrunnable, .. } = self;
        writeln!(out, "{functions} functions: {compared} changed and compared, {unrunnable} changed but not runnable")
    }
}

fn optimize_or_fail(text: &str, options: &Options) -> Result<Optimized, Problem> {
    match catch_unwind(AssertUnwindSafe(|| optimize(text, options))) {
        Ok(result) => result.map_err(|error| Problem::Failure(error.message)),
        Err(_) => Err(Problem::Failure("it panicked".into())),
    }
}

fn fired_rules(optimized: &Optimized) -> Vec<String> {
    let merges = optimized.functions.iter().flat_map(|outcome| &outcome.merges);
    let mut rules: Vec<String> = merges.flat_map(|merge| &merge.rules).cloned().collect();
    rules.sort_unstable();
    rules.dedup();
    rules
}

/// Optimizes `text` and runs both forms. Gives the rules that fired and how many runs counted,
/// or `None` if nothing changed.
pub fn judge(text: &str, options: &Options) -> Result<Option<(Vec<String>, usize)>, Box<Counterexample>> {
    let failed =
        |problem| Box::new(Counterexample { before: text.into(), after: String::new(), rules: Vec::new(), problem });
    let mut optimized = optimize_or_fail(text, options).map_err(failed)?;
    let unproved = optimized.functions.iter().find(|outcome| outcome.unproved);
    let unproved = unproved.map(|outcome| outcome.warnings.last().map_or(String::new(), ToString::to_string));
    if unproved.is_some() {
        optimized = optimize_or_fail(text, &Options { no_check: true, ..options.clone() }).map_err(failed)?;
    } else if optimized.text == text {
        return Ok(None);
    }
    let rules = fired_rules(&optimized);
    let problem = match (compare(text, &optimized.text, options, WORLDS), unproved) {
        (Ok(Verdict::Same { runs }), None) => return Ok(Some((rules, runs))),
        (Ok(Verdict::Same { .. }), Some(reason)) => Problem::Unproved(reason),
        (Ok(Verdict::Differs(difference)), _) => Problem::Miscompile(difference),
        (Ok(Verdict::Unselectable(load)), _) => Problem::Unselectable(load),
        (Err(error), _) => Problem::Failure(error.message),
    };
    Err(Box::new(Counterexample { before: text.into(), after: optimized.text, rules, problem }))
}

/// A sequence of generated functions.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// Selects the sequence.
    pub seed: u64,
    /// How much of it is used.
    pub cases: u64,
}

impl Trial {
    fn tree(&self, case: u64) -> impl ValueTree<Value = Recipe> + use<> {
        let seed = [mix(self.seed, case), mix(case, !self.seed)].map(u64::to_le_bytes).concat();
        let mut runner = TestRunner::new_with_rng(Config::default(), TestRng::from_seed(RngAlgorithm::XorShift, &seed));
        Recipe::strategy().new_tree(&mut runner).expect("the strategy rejects nothing")
    }

    /// The recipe of case number `case`.
    pub fn recipe(&self, case: u64) -> Recipe {
        self.tree(case).current()
    }

    /// Tests the rules of `options` on every case. The first counterexample is shrunk.
    pub fn test_rules(&self, options: &Options) -> Result<Tally, Box<Counterexample>> {
        let rules = options.rules.rules().iter().map(|rule| (rule.name.to_string(), 0)).collect();
        let tally = std::sync::Mutex::new(Tally { functions: self.cases as usize, rules, ..Tally::default() });
        let fails = |case| {
            let (fired, runs) = match judge(&self.recipe(case).to_mir(), options) {
                Ok(changed) => changed?,
                Err(counterexample) => return Some((case, counterexample)),
            };
            let tally = &mut *tally.lock().expect("no thread panics with the lock");
            *if runs == 0 { &mut tally.unrunnable } else { &mut tally.compared } += 1;
            for (_, firings) in tally.rules.iter_mut().filter(|(name, _)| runs > 0 && fired.contains(name)) {
                *firings += 1;
            }
            None
        };
        match (0..self.cases as usize).into_par_iter().by_exponential_blocks().find_map_first(|case| fails(case as u64))
        {
            Some((case, counterexample)) => Err(self.shrink(case, counterexample, options)),
            None => Ok(tally.into_inner().expect("no thread panics with the lock")),
        }
    }

    /// Shows why `rule` needs `guards`: for each, a shrunk function that goes wrong without it, if
    /// a case has one. A guard may be needed only to honour `no_overfetch`.
    pub fn drop_guards(&self, options: &Options, rule: &Rule, guards: &[&str]) -> Vec<Option<Box<Counterexample>>> {
        let without = |guards: &[&str], no_overfetch| {
            let rules =
                guards.iter().fold(options.rules.clone(), |rules, guard| rules.without_guard(&rule.name, guard));
            Options { rules, no_check: true, no_overfetch, ..options.clone() }
        };
        let unguarded = without(guards, false);
        let weakened: Vec<_> = guards.iter().map(|guard| [false, true].map(|exact| without(&[guard], exact))).collect();
        let mut found = vec![None; guards.len()];
        for case in 0..self.cases {
            if found.iter().all(Option::is_some) {
                break;
            }
            let recipe = self.recipe(case);
            // Uniform global loads turn into scalar ones.
            let scalarized = recipe.theme() == Family::Global && rule.families.contains(&Family::Scalar);
            if !scalarized && !rule.families.contains(&recipe.theme()) {
                continue;
            }
            let text = recipe.to_mir();
            if optimize_or_fail(&text, &unguarded).is_ok_and(|optimized| !fired_rules(&optimized).contains(&rule.name))
            {
                continue;
            }
            for (slot, variants) in found.iter_mut().zip(&weakened).filter(|(slot, _)| slot.is_none()) {
                *slot = variants.iter().find_map(|weak| {
                    let shrunk = self.shrink(case, judge(&text, weak).err()?, weak);
                    judge(&shrunk.before, &Options { rules: options.rules.clone(), ..weak.clone() })
                        .is_ok()
                        .then_some(shrunk)
                });
            }
        }
        found
    }

    /// The plainest form of `case` that still has the same kind of problem.
    pub fn shrink(&self, case: u64, mut smallest: Box<Counterexample>, options: &Options) -> Box<Counterexample> {
        let kind = std::mem::discriminant(&smallest.problem);
        let mut tree = self.tree(case);
        // Most bytes of a recipe decide nothing, so the same function comes up again and again.
        let mut verdicts = BTreeMap::from([(smallest.before.clone(), true)]);
        let mut text = smallest.before.clone();
        let mut still_fails = |text: &String| {
            *verdicts.entry(text.clone()).or_insert_with(|| {
                let found = judge(text, options).err().filter(|found| std::mem::discriminant(&found.problem) == kind);
                found.map(|found| smallest = found).is_some()
            })
        };
        let mut going = tree.simplify();
        while going {
            let simpler = tree.current().to_mir();
            going = if still_fails(&simpler) {
                text = simpler;
                tree.simplify()
            } else {
                tree.complicate() || tree.simplify()
            };
        }
        while let Some(shorter) = prunings(&text).into_iter().find(&mut still_fails) {
            text = shorter;
        }
        smallest
    }
}
