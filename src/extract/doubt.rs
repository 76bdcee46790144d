//! Plans whose effect on llc's registers no forecast can tell.
//!
//! Where llc's scheduler is short of registers, it and the allocator answer any change to a block
//! with a jump of several, up or down.

use rustc_hash::FxHashMap;

use super::crowding::burst_sizes;
use super::{CostTable, Plan};
use crate::analysis::{Facts, RegisterFile, Role};
use crate::mir::BlockId;

/// With fewer rewritten loads, a block differs too little from what LLVM's pass leaves.
const REWRITTEN_LOADS: usize = 6;
/// A block whose own values take this many VGPRs has schedules that differ by several.
const OWN_VGPRS: u32 = 24;
/// Where VGPRs are handed out in larger steps, those differences seldom cost a wave.
const FINE_VGPR_STEP: u32 = 4;

/// Whether `plan` rewrites a block whose scalar loads fill the SGPRs, or whose schedule decides the occupancy.
pub fn is_in_doubt(facts: &Facts, plan: &Plan, costs: &CostTable) -> bool {
    let mut rewritten: FxHashMap<BlockId, usize> = FxHashMap::default();
    for served in plan.groups.iter().flatten().filter(|new| new.role == Role::Load).flat_map(|new| &new.served) {
        *rewritten.entry(served.site.here.block).or_default() += 1;
    }
    rewritten.retain(|_, loads| *loads >= REWRITTEN_LOADS);
    let fills_sgprs = |(block, sgprs): (BlockId, i32)| {
        rewritten.contains_key(&block)
            && sgprs + costs.spill_margin as i32 >= facts.pressure().limit[RegisterFile::Scalar as usize]
    };
    // Whoever grants extra registers has chosen to pay for them.
    costs.extra_registers == 0
        && !rewritten.is_empty()
        && (burst_sizes(facts, plan).any(fills_sgprs)
            || rewritten.keys().any(|&block| decides_waves(facts, block, costs)))
}

fn decides_waves(facts: &Facts, block: BlockId, costs: &CostTable) -> bool {
    let target = &facts.code.target;
    if target.vgpr_step() > FINE_VGPR_STEP {
        return false;
    }
    let pressure = facts.pressure();
    let positions = pressure.positions(facts, block);
    let live = &pressure.live[RegisterFile::Vector as usize][positions.start..=positions.end];
    let [peak, passing] =
        [live.iter().copied().max().unwrap_or(0), live[0].max(live[live.len() - 1])].map(|n| n as u32);
    // The scheduler nearly always reaches its aim from less than half as much again.
    let strains_scheduler = 2 * peak >= 3 * pressure.scheduler_vgprs as u32 && peak - passing >= OWN_VGPRS;
    strains_scheduler && target.waves_with_vgprs(peak + costs.vgpr_margin) < pressure.waves
}
