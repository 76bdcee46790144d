//! Compiling with the plugin until no merge costs a function occupancy or spills.
//!
//! The cost model only predicts the register allocator. Here its real result is compared with stock
//! llc's, and a function that came out worse is held back one step further.

use std::collections::BTreeMap;

use super::{Compiled, Error, Measured, Metric, Plugin, Unit, measure};
use crate::Restraint;

/// The steps, with their names in options.
const LADDER: [(Restraint, &str); 5] = [
    (Restraint::None, "none"),
    (Restraint::Tight, "tight"),
    (Restraint::Local, "local"),
    (Restraint::VectorOnly, "vector-only"),
    (Restraint::Untouched, "untouched"),
];
const LAST: usize = LADDER.len() - 1;

/// Reads `LEVEL:FUNCTION`, the value of the plugin's option `-egmerge-restrain`.
pub fn parse_restraint(text: &str) -> Result<(String, Restraint), String> {
    let parse = |(level, name): (&str, &str)| Some((name.into(), LADDER.iter().find(|step| step.1 == level)?.0));
    let levels = LADDER.map(|(_, name)| name).join(", ");
    text.split_once(':').and_then(parse).ok_or(format!("`{text}` is not LEVEL:FUNCTION, with one of {levels}"))
}

/// The assembly in which no function is worse off than in `stock` because of a merge, and the
/// plugin with the options that give it.
pub fn compile_without_harm(unit: &Unit, plugin: &Plugin, stock: &[Measured]) -> Result<(Compiled, Plugin), Error> {
    let compile = |steps: &Steps| {
        let mut held = plugin.clone();
        held.flags
            .extend(steps.iter().map(|(name, &step)| format!("-egmerge-restrain={}:{name}", LADDER[step].1).into()));
        unit.assembly(Some(&held)).map(|compiled| (compiled, held))
    };
    search(stock, |steps| compile(steps).map(|result| (measure(&result.0.text()), result)))
}

/// By function, its place on the ladder if that is not the top.
type Steps = BTreeMap<String, usize>;

fn search<T, E>(stock: &[Measured], mut compile: impl FnMut(&Steps) -> Result<(Vec<Measured>, T), E>) -> Result<T, E> {
    let mut steps = Steps::new();
    // For each function that was held back, its results at the steps before.
    let mut history: BTreeMap<String, Vec<Measured>> = BTreeMap::new();
    let (last, result) = loop {
        let (functions, result) = compile(&steps)?;
        let mut offenders = offenders(stock, &functions);
        offenders.retain(|function| steps.get(&function.name) != Some(&LAST));
        if offenders.is_empty() {
            break (functions, result);
        }
        for function in offenders {
            tracing::info!(function = function.name, "held back, because it lost occupancy or gained spills");
            let earlier = history.entry(function.name.clone()).or_default();
            earlier.push(function.clone());
            steps.insert(function.name.clone(), earlier.len().min(LAST));
        }
    };

    // What is still harmed with no merge at all misses those of LLVM's pass. It gets back the merges
    // that make it no worse. A callee stays as it is, for the sake of its callers.
    let mut relaxed = steps.clone();
    for (untouched, _) in last.iter().zip(stock).filter(|(now, stock)| now.is_entry && now.is_harmed_against(stock)) {
        let mut earlier = history.get(&untouched.name).into_iter().flatten();
        if let Some(step) = earlier.position(|merged| !merged.is_harmed_against(untouched)) {
            relaxed.insert(untouched.name.clone(), step.min(LAST));
        }
    }
    // A function that is named at all gets no trials, and its first result came with them.
    relaxed.retain(|_, step| *step > 0);
    if relaxed == steps { Ok(result) } else { compile(&relaxed).map(|(_, result)| result) }
}

/// The functions that are harmed, and those whose registers may have harmed a caller.
fn offenders<'a>(stock: &[Measured], functions: &'a [Measured]) -> Vec<&'a Measured> {
    let pairs = || functions.iter().zip(stock);
    let is_open = |function: &Measured| function.is_entry && function[Metric::Occupancy] == 0;
    let caller_at_risk = pairs().any(|(now, stock)| now.has_calls && (now.is_harmed_against(stock) || is_open(now)));
    let offends = |now: &Measured, stock: &Measured| {
        let grew = [Metric::Vgprs, Metric::Sgprs].into_iter().any(|metric| now[metric] > stock[metric]);
        now.is_harmed_against(stock) || caller_at_risk && !now.is_entry && grew
    };
    pairs().filter(|(now, stock)| offends(now, stock)).map(|(now, _)| now).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(name: &str, occupancy: u64) -> Measured {
        let mut function = Measured::default();
        (function.name, function.is_entry, function[Metric::Occupancy]) = (name.into(), true, occupancy);
        function
    }

    /// The final step of a kernel that has these occupancies down the ladder, where stock llc has 8.
    fn final_step(occupancies: [u64; 5]) -> usize {
        let compile = |steps: &Steps| {
            assert!(!steps.contains_key("bystander") && steps.get("k") != Some(&0));
            let step = steps.get("k").copied().unwrap_or(0);
            Ok::<_, ()>((vec![kernel("bystander", 8), kernel("k", occupancies[step])], step))
        };
        search(&[kernel("bystander", 8), kernel("k", 8)], compile).unwrap()
    }

    #[test]
    fn the_first_harmless_step_is_taken() {
        assert_eq!([[9, 8, 8, 8, 8], [7, 8, 7, 8, 8], [7, 7, 7, 8, 8], [7, 7, 7, 7, 8]].map(final_step), [0, 1, 3, 4]);
    }

    #[test]
    fn merges_that_are_not_to_blame_are_kept() {
        assert_eq!([[7, 7, 7, 7, 7], [6, 7, 7, 7, 7], [6, 6, 6, 6, 7]].map(final_step), [0, 1, 4]);
    }

    #[test]
    fn a_callee_is_held_back_for_its_caller() {
        let module = |vgprs| {
            let (mut callee, mut caller) = (kernel("callee", 0), kernel("caller", if vgprs > 32 { 7 } else { 8 }));
            (callee.is_entry, callee[Metric::Vgprs], caller.has_calls) = (false, vgprs, true);
            vec![callee, caller]
        };
        let vgprs = |steps: &Steps| if steps.contains_key("callee") { 32 } else { 40 };
        assert_eq!(search(&module(32), |steps| Ok::<_, ()>((module(vgprs(steps)), vgprs(steps)))), Ok(32));
    }
}
