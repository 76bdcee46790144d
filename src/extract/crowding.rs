//! Blocks with more constants than the SGPRs hold.
//!
//! llc's scheduler starts a block's scalar loads as early as it can, and counts only their live
//! dwords. The allocator then has to place whole tuples, holes and all.

use std::collections::BTreeMap;

use super::Plan;
use crate::analysis::{Facts, Role};
use crate::isa::Lanes;
use crate::mir::{BlockId, Point};

/// Wider values are descriptors. They die whole, so the scheduler's count is right for them.
const CONSTANT_BYTES: u32 = 8;
/// The stack pointer is s32, which keeps tuples from s32 to s35.
const STACK_POINTER_GAP: i32 = 4;
/// Below it, the arguments leave room for one tuple of 16. The others follow from s36 on.
const WIDEST: i32 = 16;
const END_OF_FIRST_WIDEST: i32 = 36;
/// With this many more dwords than the scheduler allows itself, narrow loads spill as often as wide ones.
const HOPELESS_EXCESS: i32 = 32;

/// The constants that one block loads.
struct Constants {
    first: Point,
    /// The registers of their loads, and the dwords in those that are used.
    registers: i32,
    used: i32,
    widest_tuples: i32,
}

/// The blocks whose constants need more than `capacity` SGPRs if all are loaded at once, and in
/// which exact loads would help.
pub(super) fn crowded_blocks(facts: &Facts, plan: &Plan, capacity: i32) -> impl Iterator<Item = BlockId> {
    let mut blocks: BTreeMap<BlockId, Constants> = BTreeMap::new();
    let mut count = |place: Point, lanes: Lanes, used: u32| {
        let block =
            blocks.entry(place.block).or_insert(Constants { first: place, registers: 0, used: 0, widest_tuples: 0 });
        let registers = lanes.count().div_ceil(4) as i32;
        block.first = block.first.min(place);
        block.registers += registers;
        block.used += used as i32;
        block.widest_tuples += i32::from(registers == WIDEST);
    };
    for load in plan.groups.iter().flatten().filter(|new| new.role == Role::Load && new.form.family.is_scalar()) {
        let taken = || load.served.iter().map(|served| served.taken);
        if taken().all(|lanes| lanes.count() <= CONSTANT_BYTES) {
            let dwords =
                taken().flat_map(|lanes| [lanes.start(), lanes.end() - 1]).map(|byte| (byte - load.lanes.start()) / 4);
            count(load.place, load.lanes, dwords.fold(0u32, |used, dword| used | 1 << dword).count_ones());
        }
    }
    for site in facts.sites.iter().filter(|site| site.access.form.family.is_scalar() && site.exclusion.is_none()) {
        if site.lanes.count() <= CONSTANT_BYTES && !plan.schedule.is_replaced(site.access.inst) {
            count(site.here, site.lanes, site.lanes.count().div_ceil(4));
        }
    }
    let pressure = facts.pressure();
    let is_crowded = move |block: &Constants| {
        let others = pressure.live[0][pressure.position(facts, block.first) as usize];
        let needed = (others + block.registers + STACK_POINTER_GAP)
            .max(END_OF_FIRST_WIDEST + WIDEST * (block.widest_tuples - 1));
        needed > capacity && others + block.used < pressure.scheduler_sgprs + HOPELESS_EXCESS
    };
    blocks.into_iter().filter(move |(_, constants)| is_crowded(constants)).map(|(block, _)| block)
}
