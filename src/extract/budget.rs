//! The register budget: what a plan does to pressure, and what registers cost where it is short.

use super::{CostTable, Plan, Planned};
use crate::analysis::{Facts, RegisterFile, Role, running_sum};
use crate::isa::{Bank, RegClass};
use crate::mir::Point;

/// The price of a register, in thousandths of a scalar load, in each further round. The last
/// is above any gain.
const PRICES: [u64; 6] = [30, 70, 140, 300, 600, 1 << 24];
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
    /// No change.
    Untouched,
}

/// What holding a register costs, by position.
#[derive(Clone, Debug, Default)]
pub struct RegisterPrices {
    price: u64,
    everywhere: bool,
    /// By file, how many positions before each one are short of registers.
    short_before: [Vec<i32>; 2],
}

impl RegisterPrices {
    /// Prices that allow only exact merges within a block.
    pub(super) fn prohibitive() -> Self {
        Self { price: PRICES[PRICES.len() - 1], everywhere: true, ..Self::default() }
    }

    /// Whether registers have a price anywhere.
    pub fn is_active(&self) -> bool {
        self.price > 0
    }

    /// The cost of holding one register of `file` between two points.
    pub(super) fn of(&self, facts: &Facts, file: RegisterFile, from: Point, to: Point) -> u64 {
        if !self.is_active() || self.everywhere {
            return self.price;
        }
        let (top, bottom) = if facts.cfg.point_dominates(from, to) { (from, to) } else { (to, from) };
        let (pressure, short) = (facts.pressure(), &self.short_before[file as usize]);
        let (start, end) = (pressure.position(facts, top), pressure.end_for(facts, top.block, bottom));
        self.price * u64::from(short[end as usize + 1] > short[start as usize])
    }

    /// The prices for another round, or `None` if `forecast` is within budget.
    pub(super) fn after(&self, forecast: &Forecast) -> Option<Self> {
        let is_over =
            |file: usize, at: usize| forecast.live[file][at] > forecast.budget[file] && forecast.optional[file][at] > 0;
        let positions = forecast.live[0].len();
        if self.everywhere || !(0..2).any(|file| (0..positions).any(|at| is_over(file, at))) {
            return None;
        }
        let Some(&price) = PRICES.iter().find(|&&price| price > self.price) else { return Some(Self::prohibitive()) };
        let short_before = [0, 1].map(|file| {
            let was_short = |at: usize| {
                self.short_before[file].get(at + 1).is_some_and(|after| *after > self.short_before[file][at])
            };
            let marks: Vec<i32> = std::iter::once(0)
                .chain((0..positions).map(|at| i32::from(was_short(at) || is_over(file, at))))
                .collect();
            running_sum(&marks)
        });
        Some(Self { price, everywhere: false, short_before })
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
}

impl Forecast {
    /// Adds what `plan` holds and frees to the input's pressure.
    pub fn new(facts: &Facts, plan: &Plan, costs: &CostTable, restraint: Restraint) -> Self {
        let pressure = facts.pressure();
        let none = || [0, 1].map(|_| vec![0; pressure.live[0].len() + 1]);
        let (mut all, mut optional) = (none(), none());
        for planned in plan.groups.iter().flatten().filter(|planned| planned.role == Role::Load) {
            intervals(facts, planned, |file, start, end, count| {
                for changes in std::iter::once(&mut all)
                    .chain(planned.is_optional().then_some(&mut optional))
                    .filter(|_| start < end)
                {
                    changes[file as usize][start as usize] += count;
                    changes[file as usize][end as usize] -= count;
                }
            });
        }
        let live = [0, 1].map(|file| {
            running_sum(&all[file]).iter().zip(&pressure.live[file]).map(|(added, input)| added + input).collect()
        });
        let tight = if restraint == Restraint::Tight { TIGHT_MARGIN } else { 0 };
        let [sgprs, vgprs] = pressure.limit;
        let budget = [
            sgprs - costs.sgpr_margin as i32 - tight,
            (vgprs - costs.vgpr_margin as i32).max(pressure.peak(RegisterFile::Vector)) - tight,
        ];
        Self {
            live,
            budget: budget.map(|budget| budget + costs.extra_registers as i32),
            optional: optional.map(|changes| running_sum(&changes)),
        }
    }
}

/// Reports each live range that `planned` adds, and with a negative count each that it removes.
fn intervals(facts: &Facts, planned: &Planned, mut add: impl FnMut(RegisterFile, u32, u32, i32)) {
    let (pressure, function) = (facts.pressure(), facts.function());
    let file = if planned.form.family.is_scalar() { RegisterFile::Scalar } else { RegisterFile::Vector };
    let packing = planned.form.packing(&facts.code.target);
    let start = pressure.position(facts, planned.place);
    let mut ends = [start + 1; 16];
    for served in &planned.served {
        let (site, first) = (served.site, served.piece.register as usize);
        let Some(result) = site.result(function) else { continue };
        let (before, after) = (
            pressure.lane_ends(facts, result, site.here.block),
            pressure.lane_ends(facts, result, planned.place.block),
        );
        let into = (planned.lanes.rank(served.taken.start()).unwrap_or(0) / packing.lanes_per_register) as usize;
        for offset in 0..packing.registers(served.taken) as usize {
            add(file, pressure.position(facts, site.here), before[first + offset], -1);
            ends[into + offset] = ends[into + offset].max(after[first + offset]);
        }
        if site.here.block != planned.place.block && facts.cfg.point_dominates(site.here, planned.place) {
            // A load that sinks takes its address along.
            for operand in function.inputs(site.access.inst) {
                let (Some(reg), Some(class)) = (operand.reg(), RegClass::of_operand(function, operand)) else {
                    continue;
                };
                let dies = pressure.lane_ends(facts, reg, site.here.block).into_iter().max().unwrap_or(0);
                add(
                    if class.bank == Bank::Scalar { RegisterFile::Scalar } else { RegisterFile::Vector },
                    dies,
                    start,
                    class.dwords() as i32,
                );
            }
        }
    }
    ends.iter().take(packing.registers(planned.lanes) as usize).for_each(|&end| add(file, start, end, 1));
}
