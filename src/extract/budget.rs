//! The register budget: what a plan does to pressure, and what registers cost where it is short.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::crowding::crowded_blocks;
use super::{CostTable, Plan, Planned};
use crate::analysis::{Facts, RegisterFile, Role, running_sum};
use crate::isa::RegClass;
use crate::mir::RegId;

/// What each further round adds to the price of holding a register through a stretch that is
/// over budget, in thousandths of a scalar load.
const PRICE_STEPS: [u64; 6] = [30, 50, 120, 400, FORBIDDING, FORBIDDING];
/// The first steps, which seldom change a plan when they are spread over a whole block.
const GENTLE_STEPS: usize = 2;
/// More than any merge gains, even for one position of a stretch.
const FORBIDDING: u64 = 1 << 16;
/// Keeps sums of costs from overflowing.
const MAX_RENT: u64 = 1 << 30;
/// Prices are spread over the positions of a stretch in fractions this small.
const PRICE_SCALE: u64 = 1 << 16;
/// How many more SGPRs a tight budget keeps free.
const TIGHT_MARGIN: i32 = 24;

/// How far a function is held back to spare registers, from not at all to wholly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restraint {
    /// The budget that the occupancy allows.
    #[default]
    None,
    /// A smaller register budget.
    Tight,
    /// Only exact merges within a block, of up to eight dwords.
    Local,
    /// The same, and no scalar load changes.
    VectorOnly,
    /// No change.
    Untouched,
}

/// What holding a register costs, by position: the multipliers of a Lagrangian relaxation.
#[derive(Clone, Debug, Default)]
pub struct RegisterPrices {
    round: usize,
    /// By file, the summed prices of the positions before each one.
    before: [Vec<u64>; 2],
}

impl RegisterPrices {
    /// Prices that allow only exact merges within a block.
    pub(super) fn prohibitive() -> Self {
        Self { round: PRICE_STEPS.len() + 1, ..Self::default() }
    }

    /// No prices, with the gentle steps skipped: for functions whose rounds take long.
    pub(super) fn hurried() -> Self {
        Self { round: PRICE_STEPS.len() - 2, ..Self::default() }
    }

    pub(super) fn are_prohibitive(&self) -> bool {
        self.round > PRICE_STEPS.len()
    }

    /// Whether registers have a price anywhere.
    pub(super) fn are_set(&self) -> bool {
        !self.before[0].is_empty()
    }

    /// Whether they may have kept a plan from a merge.
    pub fn hold_back(&self) -> bool {
        self.are_set() || self.are_prohibitive()
    }

    /// The cost of holding one register of `file` from one position up to another.
    pub(super) fn of(&self, file: RegisterFile, start: u32, end: u32) -> u64 {
        let before = &self.before[file as usize];
        ((before[end.max(start + 1) as usize] - before[start as usize]) / PRICE_SCALE).min(MAX_RENT)
    }

    /// The mean of these and the `higher` prices, unless those forbid.
    pub(super) fn halfway_to(&self, higher: &Self) -> Option<Self> {
        let mean = |file: usize| {
            let low = self.before[file].iter().chain(std::iter::repeat(&0));
            higher.before[file].iter().zip(low).map(|(high, low)| high.midpoint(*low)).collect()
        };
        let step = PRICE_STEPS.get(higher.round.checked_sub(1)?)?;
        (*step != FORBIDDING).then(|| Self { round: higher.round, before: [0, 1].map(mean) })
    }

    /// The prices for another round, or `None` if `forecast` is within budget.
    pub(super) fn after(&self, forecast: &Forecast) -> Option<Self> {
        let mut over = [0, 1].map(|file| {
            let is_over = |(&live, &optional): (&i32, &i32)| live > forecast.budget[file] && optional > 0;
            forecast.live[file].iter().zip(&forecast.optional[file]).map(is_over).collect::<Vec<_>>()
        });
        let is_only_crowded = !over.iter().any(|over| over.contains(&true));
        let scalar = RegisterFile::Scalar as usize;
        for at in forecast.full_blocks.iter().cloned().flatten() {
            over[scalar][at] = forecast.optional[scalar][at] > 0;
        }
        if self.are_prohibitive() || !over.iter().any(|over| over.contains(&true)) {
            return None;
        }
        let round = if is_only_crowded { self.round.max(GENTLE_STEPS) } else { self.round };
        let Some(&step) = PRICE_STEPS.get(round) else { return Some(Self::prohibitive()) };
        let before = [0, 1].map(|file| {
            let stretches = over[file].chunk_by(bool::eq);
            let each =
                |stretch: &[bool]| step * PRICE_SCALE / if step == FORBIDDING { 1 } else { stretch.len() as u64 };
            let added =
                stretches.flat_map(|stretch| std::iter::repeat_n(u64::from(stretch[0]) * each(stretch), stretch.len()));
            let added = std::iter::once(0).chain(added).scan(0, |sum, price| {
                *sum += price;
                Some(*sum)
            });
            added.zip(self.before[file].iter().chain(std::iter::repeat(&0))).map(|(added, old)| added + old).collect()
        });
        Some(Self { round: round + 1, before })
    }
}

/// The register pressure that a plan is expected to give.
#[derive(Debug)]
pub struct Forecast {
    /// By file, then by position as in [`crate::analysis::Pressure`].
    pub live: [Vec<i32>; 2],
    /// By file, the pressure above which registers get a price.
    pub budget: [i32; 2],
    /// The share of `live` that prices can remove.
    optional: [Vec<i32>; 2],
    /// The blocks that are priced throughout, because llc's scheduler moves loads within them: those
    /// that fill the SGPRs somewhere whatever the prices, or would with all their loads in flight.
    full_blocks: Vec<Range<usize>>,
}

impl Forecast {
    /// Whether less than half of the SGPR budget is used.
    pub(super) fn is_frugal(&self) -> bool {
        self.live[0].iter().all(|live| 2 * live < self.budget[0])
    }

    /// Adds what `plan` holds and frees to the input's pressure.
    pub fn new(facts: &Facts, plan: &Plan, costs: &CostTable, restraint: Restraint) -> Self {
        let pressure = facts.pressure();
        let none = || [0, 1].map(|_| vec![0; pressure.live[0].len() + 1]);
        let (mut all, mut optional) = (none(), none());
        let mut gone = FxHashSet::default();
        for planned in plan.groups.iter().flatten().filter(|planned| planned.role == Role::Load) {
            intervals(facts, planned, &mut gone, |file, start, end, count| {
                for changes in std::iter::once(&mut all)
                    .chain(planned.is_optional().then_some(&mut optional))
                    .filter(|_| start < end)
                {
                    changes[file as usize][start as usize] += count;
                    changes[file as usize][end as usize] -= count;
                }
            });
        }
        let live: [Vec<i32>; 2] = [0, 1].map(|file| {
            running_sum(&all[file]).iter().zip(&pressure.live[file]).map(|(added, input)| added + input).collect()
        });
        let tight = if restraint == Restraint::Tight { TIGHT_MARGIN } else { 0 };
        let [sgprs, vgprs] = pressure.limit;
        let unspilled = sgprs.min(pressure.all_sgprs - costs.spill_margin as i32);
        let budget = [
            (sgprs - costs.occupancy_margin as i32 * i32::from(sgprs < pressure.all_sgprs))
                .min(unspilled)
                .min(pressure.scheduler_sgprs)
                - tight,
            (vgprs - costs.vgpr_margin as i32).max(pressure.peak(RegisterFile::Vector)) - tight,
        ];
        let peaks = || [&live[0], &live[1]].map(|live: &Vec<i32>| live.iter().copied().max().unwrap_or(0));
        tracing::debug!(sgprs = peaks()[0], vgprs = peaks()[1], waves = pressure.waves, ?budget, "forecast");
        let optional = optional.map(|changes| running_sum(&changes));
        let full = sgprs - costs.spill_margin as i32 + costs.extra_registers as i32;
        let is_full = |block: &Range<usize>| block.clone().any(|at| live[0][at] - optional[0][at] > full);
        let crowded = crowded_blocks(facts, plan, unspilled + costs.extra_registers as i32);
        let crowded = crowded.map(|block| pressure.positions(facts, block));
        let full_blocks = pressure.blocks(facts).filter(is_full).chain(crowded).collect();
        Self { live, budget: budget.map(|budget| budget + costs.extra_registers as i32), optional, full_blocks }
    }
}

/// Reports each live range that `planned` adds, and with a negative count each that it removes.
/// `gone` has the results that other instructions have removed already.
fn intervals(
    facts: &Facts,
    planned: &Planned,
    gone: &mut FxHashSet<RegId>,
    mut add: impl FnMut(RegisterFile, u32, u32, i32),
) {
    let (pressure, function) = (facts.pressure(), facts.function());
    let file = RegisterFile::of_family(planned.form.family);
    let packing = planned.form.packing(&facts.code.target);
    let start = pressure.position(facts, planned.place);
    let mut ends = [start + 1; 16];
    for served in &planned.served {
        let (site, first) = (served.site, served.piece.register as usize);
        let Some(result) = site.result(function) else { continue };
        let after = pressure.lane_ends(facts, result, planned.place.block);
        let into = (planned.lanes.rank(served.taken.start()).unwrap_or(0) / packing.lanes_per_register) as usize;
        for offset in 0..packing.registers(served.taken) as usize {
            ends[into + offset] = ends[into + offset].max(after[first + offset]);
        }
        if !gone.insert(result) {
            continue;
        }
        let before = pressure.lane_ends(facts, result, site.here.block);
        for end in file.held(&before[..packing.registers(site.lanes) as usize]) {
            add(file, pressure.position(facts, site.here), end, -1);
        }
        if site.here.block != planned.place.block && facts.cfg.point_dominates(site.here, planned.place) {
            // A load that sinks takes its address along.
            for operand in function.inputs(site.access.inst) {
                let (Some(reg), Some(class)) = (operand.reg(), RegClass::of_operand(function, operand)) else {
                    continue;
                };
                let dies = pressure.lane_ends(facts, reg, site.here.block).into_iter().max().unwrap_or(0);
                add(RegisterFile::of(class.bank), dies, start, class.dwords() as i32);
            }
        }
    }
    file.held(&ends[..packing.registers(planned.lanes) as usize]).for_each(|end| add(file, start, end, 1));
}
