//! Rent: what a candidate pays for the registers that it holds where they are short.

use rustc_hash::FxHashMap;

use super::{Candidate, CostTable, RegisterPrices, Serve};
use crate::analysis::{RegisterFile, Role, Scope};
use crate::mir::BlockId;

/// How far past a group's last access rent is counted. Without an end, all candidates that live
/// very long would reach the highest rent, and so look alike.
const HORIZON: u32 = 4096;

/// Sets the register term of each candidate, as if it served all that it can. Prohibitive
/// prices instead leave only exact merges within a block.
pub(super) fn charge_rent(scope: &Scope, candidates: &mut Vec<Candidate>, costs: &CostTable, prices: &RegisterPrices) {
    let (facts, group) = (scope.facts, scope.group);
    let site = |serve: &Serve| group.site_of(&group.pieces[serve.piece]);
    if group.role == Role::Load && prices.are_prohibitive() {
        candidates.retain_mut(|Candidate { instruction, serves, terms }| {
            terms.registers = 0;
            serves.retain(|serve| {
                instruction.as_ref().is_none_or(|new| new.is_local && site(serve).here.block == new.place.block)
            });
            !serves.is_empty()
        });
    }
    if group.role != Role::Load || !prices.are_set() {
        return;
    }
    let (pressure, form) = (facts.pressure(), &group.source.form);
    let (packing, file) = (form.packing(&facts.code.target), RegisterFile::of_family(form.family));
    let horizon = group.sites.iter().map(|site| pressure.position(facts, site.here)).max().unwrap_or(0) + HORIZON;
    let mut last_uses = FxHashMap::default();
    let mut last_use = |serve: &Serve, block: BlockId| {
        *last_uses.entry((serve.piece, block)).or_insert_with(|| {
            let piece = &group.pieces[serve.piece];
            let ends =
                site(serve).result(facts.function()).map_or([0; 16], |result| pressure.lane_ends(facts, result, block));
            ends.into_iter()
                .skip(piece.register as usize)
                .take(packing.registers(piece.lanes) as usize)
                .max()
                .unwrap_or(0)
        })
    };
    for Candidate { instruction, serves, terms } in candidates {
        let first = site(&serves[0]);
        let (lanes, place) = instruction.as_ref().map_or((first.lanes, first.here), |new| (new.lanes, new.place));
        let held = |lanes, from, end: u32| {
            u64::from(packing.registers(lanes)) * prices.of(file, pressure.position(facts, from), end.min(horizon))
        };
        let is_exempt = instruction.as_ref().is_none_or(|new| new.is_local)
            && serves.iter().all(|serve| site(serve).here.block == place.block);
        let rent = if is_exempt {
            // No dearer than its pieces are where they stand, so that prices never add loads to the input.
            serves.iter().map(|serve| held(serve.taken, site(serve).here, last_use(serve, place.block))).sum()
        } else {
            held(lanes, place, serves.iter().map(|serve| last_use(serve, place.block)).max().unwrap_or(0))
        };
        terms.registers = rent * u64::from(costs.scalar_issue) / 1000;
    }
}
