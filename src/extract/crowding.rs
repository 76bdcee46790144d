//! Blocks whose scalar loads do not fit in the SGPRs together.
//!
//! llc's scheduler starts a block's scalar loads as early as it can, and counts only their live
//! dwords. The allocator then has to place whole tuples, holes and all.

use std::collections::BTreeMap;

use super::Plan;
use crate::analysis::{Facts, Role};
use crate::isa::Lanes;
use crate::mir::{BlockId, Point};

/// Wider values are descriptors. Where VGPRs are short, those wait with the reads that use them.
const CONSTANT_BYTES: u32 = 8;
/// The stack pointer is s32, which keeps tuples out of s32 to s35.
const STACK_POINTER_GAP: i32 = 4;
const WIDEST_TUPLE: i32 = 16;
/// Below the stack pointer, the arguments leave room for one such tuple. The others start here.
const SECOND_WIDEST_TUPLE: i32 = 36;
/// With this many more dwords than the scheduler allows itself, narrow loads spill as often as wide ones.
const HOPELESS_EXCESS: i32 = 32;

/// The loads of one block that may all be in flight at once.
struct Burst {
    first: Point,
    registers: i32,
    used_dwords: i32,
    widest_tuples: i32,
}

impl Burst {
    /// The SGPRs that are taken when it starts.
    fn others(&self, facts: &Facts) -> i32 {
        let pressure = facts.pressure();
        pressure.live[0][pressure.position(facts, self.first) as usize]
    }

    /// The SGPRs that it needs, with those others.
    fn sgprs(&self, facts: &Facts) -> i32 {
        let packed = self.others(facts) + self.registers + STACK_POINTER_GAP;
        packed.max(SECOND_WIDEST_TUPLE + WIDEST_TUPLE * (self.widest_tuples - 1))
    }
}

/// The blocks that need more than `capacity` SGPRs for that, and in which exact loads would help.
pub(super) fn crowded_blocks(facts: &Facts, plan: &Plan, capacity: i32) -> impl Iterator<Item = BlockId> {
    let hopeless = facts.pressure().scheduler_sgprs + HOPELESS_EXCESS;
    let is_crowded =
        move |burst: &Burst| burst.sgprs(facts) > capacity && burst.others(facts) + burst.used_dwords < hopeless;
    bursts(facts, plan).into_iter().filter(move |(_, burst)| is_crowded(burst)).map(|(block, _)| block)
}

/// The SGPRs that each block takes if its loads are all in flight.
pub(super) fn burst_sizes(facts: &Facts, plan: &Plan) -> impl Iterator<Item = (BlockId, i32)> {
    bursts(facts, plan).into_iter().map(|(block, burst)| (block, burst.sgprs(facts)))
}

fn bursts(facts: &Facts, plan: &Plan) -> BTreeMap<BlockId, Burst> {
    let mut bursts = BTreeMap::new();
    let starts_early = |value: Lanes| value.count() <= CONSTANT_BYTES || !facts.pressure().are_vgprs_short();
    let dwords = |lanes: Lanes| lanes.count().div_ceil(4);
    let mut add = |first: Point, lanes: Lanes, used_dwords: u32| {
        let burst =
            bursts.entry(first.block).or_insert(Burst { first, registers: 0, used_dwords: 0, widest_tuples: 0 });
        burst.first = burst.first.min(first);
        burst.registers += dwords(lanes) as i32;
        burst.used_dwords += used_dwords as i32;
        burst.widest_tuples += i32::from(dwords(lanes) as i32 == WIDEST_TUPLE);
    };
    for load in plan.groups.iter().flatten().filter(|new| new.role == Role::Load && new.form.family.is_scalar()) {
        let values = load.served.iter().map(|served| served.taken);
        if values.clone().all(starts_early) {
            let mask = |value: Lanes| ((1u32 << dwords(value)) - 1) << ((value.start() - load.lanes.start()) / 4);
            add(load.place, load.lanes, values.fold(0, |used, value| used | mask(value)).count_ones());
        }
    }
    for site in facts.sites.iter().filter(|site| site.access.form.family.is_scalar() && site.exclusion.is_none()) {
        if starts_early(site.lanes) && !plan.schedule.is_replaced(site.access.inst) {
            add(site.here, site.lanes, dwords(site.lanes));
        }
    }
    bursts
}
