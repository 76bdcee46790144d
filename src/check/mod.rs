//! The translation validator: does the second function do what the first does?
//!
//! It works from the two texts alone and shares no reasoning with the optimizer. Both functions
//! are run symbolically over one control-flow graph:
//!
//! 1. Copies, constants, simple integer operations and plain loads become terms. Every other
//!    instruction must be in both functions, in order, and read equal values (`pairing`).
//! 2. Each byte that a store writes is matched with one in the same block (`stores`).
//! 3. Terms are proved equal, down to the cells of loads (`equal`), which must see the same
//!    memory; stores must keep their order where they may overlap (`order`).
//! 4. Each changed access may touch only bytes that are known to exist (`fetch`).
//!
//! Invariant: whatever is not understood ends in [`Verdict::Unknown`], never in a proof.
//! `docs/check.md` lists what is assumed.

mod address;
mod alias;
mod arithmetic;
mod bits;
mod certain;
mod equal;
mod explain;
mod fetch;
mod finding;
mod flow;
mod glue;
mod masks;
mod opcodes;
mod order;
mod pairing;
mod rebased;
mod segments;
mod side;
mod source;
mod spelling;
mod state;
mod stores;
mod terms;
mod texts;
mod transfer;
mod tree;
mod unused;

use equal::{Prover, keeps_scopes};
use finding::{Checked, Failure};
pub use finding::{Excerpt, Finding, Verdict};
use order::Timeline;
use pairing::{Pair, Subject};
use side::{Model, Side};
pub use texts::{BadInput, Judgement, check};

use crate::isa::Code;
use crate::mir::{BlockId, Function};

/// Decides whether `after` may stand in for `before`.
pub fn check_function(before: &Code, after: &Code) -> Verdict {
    let (first, second) = (before.function, after.function);
    let comparable = check_frame(before, after);
    match comparable.map(|()| compare(before, after)) {
        Ok(Ok(())) => Verdict::Proved,
        // What the model cannot describe is still equal to itself.
        Ok(Err(failure)) if !failure.refuted && spelling::are_identical(first, second) => Verdict::Proved,
        Ok(Err(failure)) | Err(failure) => failure.verdict(first, second),
    }
}

/// Both must have one target and one control-flow graph.
fn check_frame(before: &Code, after: &Code) -> Checked {
    let (first, second) = (before.function, after.function);
    if before.target != after.target {
        return Err(Failure::unknown("the functions are for different CPUs or features"));
    }
    if first.blocks.len() != second.blocks.len() {
        return Err(Failure::unknown(format!(
            "there were {} blocks and there are {}",
            first.blocks.len(),
            second.blocks.len()
        )));
    }
    let sorted = |successors: &[BlockId]| successors.iter().copied().collect::<std::collections::BTreeSet<_>>();
    let mut blocks = first.blocks.iter().zip(&second.blocks);
    match blocks
        .find(|(old, new)| old.successors != new.successors && sorted(&old.successors) != sorted(&new.successors))
    {
        Some((old, _)) => Err(Failure::unknown(format!("bb.{} has other successors", old.number))),
        None => Ok(()),
    }
}

fn compare<'a>(before: &Code<'a>, after: &Code<'a>) -> Checked {
    let (first, second) = (before.function, after.function);
    if !first.is_ssa || !second.is_ssa {
        return Err(Failure::unknown("only functions in SSA form can be compared"));
    }
    let arbitrary =
        |function: &Function| function.inst_ids().filter(|&inst| function.opcode(inst) == "IMPLICIT_DEF").count();
    let model = Model {
        flow: flow::Flow::new(before),
        terms: terms::Terms::new(first.insts.len() / 2),
        masks: Default::default(),
        offsets: Default::default(),
        promises: Default::default(),
        arbitrary_by_order: arbitrary(first) == arbitrary(second),
    };
    // Only the first function's IR is trusted.
    let after = Code { function: second, ..*before };
    let mut pair = Pair::new(model, Side::new(before, false), Side::new(&after, true));
    pair.run()?;
    let stores = pair.match_stores()?;
    pair.keep_unused_results()?;

    let timeline = Timeline::new(&pair, &stores);
    let goals = std::mem::take(&mut pair.goals);
    let mut prover = Prover::new(pair, timeline);
    for goal in goals {
        prover.prove(goal.terms).map_err(|mismatch| prover.explain(mismatch, goal.subject, goal.users))?;
    }
    for &[old, new] in &stores {
        let pair = &prover.pair;
        let (old, new) = (&pair.before.transfers[old as usize], &pair.after.transfers[new as usize]);
        let (places, users) = ([old.place, new.place], [Some(old.inst), Some(new.inst)]);
        if old.settings != new.settings {
            return Err(pair.settings_differ(old, new).unwrap_or_else(|| Failure::refuted("the stores differ")));
        }
        if !keeps_scopes(pair, old, new) {
            return Err(Failure::refuted(
                "the store has alias metadata or an address space that a store it replaces lacks",
            )
            .at(users[0], users[1]));
        }
        prover.prove(places).map_err(|mismatch| prover.explain(mismatch, Subject::Address, users))?;
    }
    if let Err(([old, new], obstacle)) = prover.timeline.check_stores() {
        return Err(prover.pair.obstacle(obstacle, "this store").at(old, new));
    }
    prover.justify_accesses()
}
