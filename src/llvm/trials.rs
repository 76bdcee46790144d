//! Choosing among a function's plans by compiling them, where the forecast is in doubt.

use std::str::FromStr;

use super::{Measured, Metric};
use crate::analysis::Facts;
use crate::extract::{Cheapest, Draw, Plan, RegisterPrices, Settings, is_in_doubt, plan, plan_at};
use crate::isa::Code;
use crate::optimize::{Watcher, optimize_function};
use crate::{Counts, Options, Outcome, Restraint};

/// How many plans of each kind are drawn for a function that comes out harmed. About one in four helps.
const DRAWS: u64 = 7;

/// Which kernels and shaders the plugin compiles on trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trials {
    /// None: the forecast decides alone.
    None,
    /// Those whose registers the forecast cannot tell.
    Doubtful,
    /// All that change.
    All,
}

impl FromStr for Trials {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "none" => Ok(Self::None),
            "doubtful" => Ok(Self::Doubtful),
            "all" => Ok(Self::All),
            _ => Err(format!("trials are none, doubtful or all, and not `{text}`")),
        }
    }
}

/// A way to plan a function.
#[derive(Clone, Copy, Debug)]
enum Variant {
    Within(Restraint),
    /// As if registers were free.
    Unbudgeted,
    /// The same, by chance.
    Drawn(Draw),
}

impl Variant {
    /// What is tried for a function that comes out harmed, roughly by rising number of accesses.
    fn fallbacks() -> impl Iterator<Item = Self> {
        let draws = |spares_loads| (0..DRAWS).map(move |seed| Self::Drawn(Draw { seed, spares_loads }));
        draws(false)
            .chain([Restraint::Tight, Restraint::Local].map(Self::Within))
            .chain(draws(true))
            .chain([Restraint::VectorOnly, Restraint::Untouched].map(Self::Within))
    }

    fn outcome(self, code: &Code, options: &Options) -> Outcome {
        optimize_function(code, options, &mut Planner::new(self, Trials::None)).outcome
    }
}

/// Optimizes a function, with trials if it is to have them. `compile` measures an outcome, or for
/// `None` what LLVM's pass gives. The warnings are those of the forecast's plan.
pub(super) fn optimize_with_trials(
    code: &Code,
    options: &Options,
    restraint: Restraint,
    trials: Trials,
    compile: impl FnMut(Option<&Outcome>) -> Option<Measured>,
) -> Outcome {
    // llc reports on no other function.
    let is_entry = code.function.property("isEntryFunction") == Some("true");
    let mut planner = Planner::new(Variant::Within(restraint), if is_entry { trials } else { Trials::None });
    let outcome = optimize_function(code, options, &mut planner).outcome;
    let most_waves = code.function.property("occupancy").and_then(|waves| waves.parse().ok());
    let Some(most_waves) = most_waves.filter(|_| planner.wants_trials && !outcome.edits.is_empty()) else {
        return outcome;
    };
    let other = |variant: Variant| Some(variant.outcome(code, options)).filter(|other| !other.unproved);
    let bolder = planner.is_held_back.then(|| other(Variant::Unbudgeted)).flatten();
    let bolder = bolder.filter(|bolder| accesses(bolder) < accesses(&outcome));
    let candidates = bolder.into_iter().chain([outcome.clone()]).chain(Variant::fallbacks().filter_map(other));
    match least_harmful(candidates, most_waves, compile) {
        Some(chosen) => Outcome { warnings: outcome.warnings, ..chosen },
        None => outcome,
    }
}

fn accesses(outcome: &Outcome) -> usize {
    let Counts { scalar, image, vector, lds } = outcome.after;
    scalar + image + vector + lds
}

/// The first candidate that does no harm, or else the first of those that do least. `None` if a trial fails.
fn least_harmful(
    candidates: impl Iterator<Item = Outcome>,
    most_waves: u64,
    mut compile: impl FnMut(Option<&Outcome>) -> Option<Measured>,
) -> Option<Outcome> {
    let mut ideal = Measured::default();
    ideal[Metric::Occupancy] = most_waves;
    let (mut stock, mut tried) = (None, Vec::<(Outcome, _)>::new());
    for candidate in candidates {
        if tried.iter().any(|(earlier, _)| earlier.edits == candidate.edits) {
            continue;
        }
        let result = compile(Some(&candidate))?;
        if !result.is_harmed_against(&ideal) {
            return Some(candidate);
        }
        if stock.is_none() {
            stock = compile(None);
        }
        let harm = result.harm_against(stock.as_ref()?);
        if harm == [0; 3] {
            return Some(candidate);
        }
        tracing::info!(accesses = accesses(&candidate), ?harm, "a trial lost occupancy or gained spills");
        tried.push((candidate, harm));
    }
    tried.into_iter().min_by_key(|(_, harm)| *harm).map(|(candidate, _)| candidate)
}

/// Plans by a variant, and notes what a trial needs to know.
struct Planner {
    variant: Variant,
    trials: Trials,
    wants_trials: bool,
    is_held_back: bool,
}

impl Planner {
    fn new(variant: Variant, trials: Trials) -> Self {
        Self { variant, trials, wants_trials: false, is_held_back: false }
    }
}

impl Watcher for Planner {
    fn restraint(&self, _: &str, _: &Options) -> Restraint {
        if let Variant::Within(restraint) = self.variant { restraint } else { Restraint::None }
    }

    fn plan<'a>(&mut self, facts: &'a Facts<'a>, settings: &Settings) -> Plan<'a> {
        let free = RegisterPrices::default();
        let plan = match self.variant {
            Variant::Within(_) => plan(facts, settings, &mut Cheapest),
            Variant::Unbudgeted => plan_at(facts, settings, &free, &mut Cheapest),
            Variant::Drawn(draw) => plan_at(facts, settings, &free, &mut draw.chooser(settings.costs)),
        };
        self.wants_trials = match self.trials {
            Trials::None => false,
            Trials::Doubtful => is_in_doubt(facts, &plan, settings.costs),
            Trials::All => true,
        };
        self.is_held_back = plan.prices.hold_back();
        plan
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::mir::{Edit, InstId, Module};

    /// The candidate that is taken and the trials that are run, where the best occupancy is 10. A
    /// candidate is an index into `reports`, and "stock" stands for LLVM's pass.
    fn settle(candidates: &[u32], reports: &[&str], stock: &str) -> (Option<u32>, String) {
        let outcome = |&index| Outcome { edits: vec![Edit::Remove(InstId(index))], ..Outcome::default() };
        let index = |outcome: &Outcome| match outcome.edits[..] {
            [Edit::Remove(InstId(index))] => index,
            _ => unreachable!(),
        };
        let mut trials = Vec::new();
        let taken = least_harmful(candidates.iter().map(outcome), 10, |outcome| {
            trials.push(outcome.map_or("stock".into(), |outcome| index(outcome).to_string()));
            Measured::from_report(outcome.map_or(stock, |outcome| reports[index(outcome) as usize]))
        });
        (taken.as_ref().map(index), trials.join(" "))
    }

    const TEN: &str = "Occupancy=10 SGPRSpill=0 VGPRSpill=0";
    const EIGHT: &str = "Occupancy=8 SGPRSpill=0 VGPRSpill=0";
    const SEVEN: &str = "Occupancy=7 SGPRSpill=0 VGPRSpill=0";
    const SIX: &str = "Occupancy=6 SGPRSpill=0 VGPRSpill=0";
    const SPILLING: &str = "Occupancy=10 SGPRSpill=0 VGPRSpill=4";

    #[test]
    fn the_fallbacks_differ_and_are_all_proved() {
        let module = Module::parse(include_str!("../../corpus/shader.mir")).unwrap();
        let (function, options) = (module.function(0).unwrap(), Options::default());
        let code = Code::new(&function, &module.ir, &options.target).unwrap();
        let outcomes: Vec<_> = Variant::fallbacks().map(|variant| variant.outcome(&code, &options)).collect();
        assert!(outcomes.iter().all(|outcome| outcome.warnings.is_empty()));
        let scalar_loads: BTreeSet<_> = outcomes.iter().map(|outcome| outcome.after.scalar).collect();
        assert!(scalar_loads.len() > 3, "{scalar_loads:?}");
    }

    #[test]
    fn a_flawless_result_needs_no_comparison() {
        assert_eq!(settle(&[0, 1], &[TEN, TEN], TEN), (Some(0), "0".into()));
    }

    #[test]
    fn the_first_harmless_plan_is_taken_and_none_is_tried_twice() {
        let reports = [SEVEN, SPILLING, EIGHT, TEN];
        assert_eq!(settle(&[0, 0, 1, 0, 2, 3], &reports, EIGHT), (Some(2), "0 stock 1 2".into()));
    }

    #[test]
    fn where_all_do_harm_the_first_that_does_least_is_taken() {
        assert_eq!(settle(&[0, 1, 2, 3], &[SPILLING, SIX, SEVEN, SEVEN], EIGHT).0, Some(2));
    }

    #[test]
    fn a_failed_trial_decides_nothing() {
        assert_eq!(settle(&[0, 1], &["", TEN], EIGHT), (None, "0".into()));
        assert_eq!(settle(&[0, 1], &[SEVEN, TEN], "Occupancy=8"), (None, "0 stock".into()));
    }
}
