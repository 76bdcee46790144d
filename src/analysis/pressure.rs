//! Register pressure, and the budgets that keep a function's occupancy.
//!
//! Blocks are laid out in reverse postorder and each dword of a register lives in one
//! interval, which a loop stretches to its end. That is linear in time, and close to the
//! truth for the straightened control flow of GPU code.

use std::ops::Range;

use super::Facts;
use crate::isa::{Bank, Family};
use crate::mir::{BlockId, OperandKind, Point, RegId};

/// How many loops around a use are looked at.
const MAX_LOOP_NEST: usize = 32;

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterFile {
    /// SGPRs.
    Scalar,
    /// VGPRs and AGPRs.
    Vector,
}

impl RegisterFile {
    /// The file of a bank.
    pub fn of(bank: Bank) -> Self {
        if bank == Bank::Scalar { Self::Scalar } else { Self::Vector }
    }

    /// The file that a family's results go to.
    pub fn of_family(family: Family) -> Self {
        if family.is_scalar() { Self::Scalar } else { Self::Vector }
    }

    /// Until when each register of a tuple is taken, given the last use of each. The dead
    /// lanes of an SGPR tuple are of no use to other tuples, which need aligned runs.
    pub fn held(self, last_uses: &[u32]) -> impl Iterator<Item = u32> {
        let whole = last_uses.iter().copied().max().filter(|_| self == Self::Scalar);
        last_uses.iter().map(move |&own| whole.unwrap_or(own))
    }
}

/// The live registers at each position of the input.
#[derive(Debug)]
pub struct Pressure {
    /// By file, then by position.
    pub live: [Vec<i32>; 2],
    /// The waves per SIMD that the input is expected to get.
    pub waves: u32,
    /// By file, the most registers that keep those waves and need no spill.
    pub limit: [i32; 2],
    /// The SGPRs that the function can have at all.
    pub all_sgprs: i32,
    /// The SGPRs above which llc's scheduler, which aims at the most waves, trades VGPRs for them.
    pub scheduler_sgprs: i32,
    /// The VGPRs that it aims at.
    pub scheduler_vgprs: i32,
    peaks: [i32; 2],
    block_starts: Vec<u32>,
    /// By loop header, the position after the loop's last instruction.
    loop_ends: Vec<u32>,
}

impl Pressure {
    pub(super) fn new(facts: &Facts) -> Self {
        let (function, cfg) = (facts.function(), &facts.cfg);
        let (mut block_starts, mut loop_ends) = (vec![0; function.blocks.len()], vec![0; function.blocks.len()]);
        let mut length = 0;
        for &block in &cfg.order {
            block_starts[block.index()] = length;
            length += function.blocks[block.index()].insts.len() as u32 + 1;
            if let Some(header) = cfg.innermost_loop(block) {
                loop_ends[header.index()] = length - 1;
            }
        }
        for &header in cfg.order.iter().rev() {
            if let Some(outer) = cfg.outer_loop(header) {
                loop_ends[outer.index()] = loop_ends[outer.index()].max(loop_ends[header.index()]);
            }
        }
        let mut pressure = Self {
            live: Default::default(),
            waves: 0,
            limit: [0; 2],
            all_sgprs: 0,
            scheduler_sgprs: 0,
            scheduler_vgprs: 0,
            peaks: [0; 2],
            block_starts,
            loop_ends,
        };

        let mut changes = [vec![0; length as usize + 1], vec![0; length as usize + 1]];
        for reg in (0..function.regs.len() as u32).map(RegId) {
            let (Some(def), Some(class)) = (function.definition(reg), facts.class(reg)) else { continue };
            // The allocator recomputes constants rather than keep them when registers are short.
            let is_free = matches!(function.opcode(def), "IMPLICIT_DEF" | "S_MOV_B32" | "S_MOV_B64" | "V_MOV_B32_e32")
                && function.inputs(def).iter().all(|input| input.imm().is_some());
            let defined = Point::before(function, def);
            if is_free || !cfg.is_reachable(defined.block) {
                continue;
            }
            let (file, start) = (RegisterFile::of(class.bank), pressure.position(facts, defined));
            let (changes, ends) = (&mut changes[file as usize], pressure.lane_ends(facts, reg, defined.block));
            for end in file.held(&ends[..ends.len().min(class.dwords() as usize)]).filter(|&end| end > start) {
                changes[start as usize] += 1;
                changes[end as usize] -= 1;
            }
        }
        pressure.live = changes.map(|changes| running_sum(&changes));
        pressure.peaks = pressure.live.each_ref().map(|live| live.iter().copied().max().unwrap_or(0));
        pressure.set_limits(facts);
        pressure
    }

    /// The index of `point` in [`Self::live`].
    pub fn position(&self, facts: &Facts, point: Point) -> u32 {
        self.block_starts[point.block.index()] + point.next - facts.function().blocks[point.block.index()].insts.start
    }

    /// The positions of each reachable block.
    pub fn blocks(&self, facts: &Facts) -> impl Iterator<Item = Range<usize>> {
        facts.cfg.order.iter().map(|&block| self.positions(facts, block))
    }

    /// The positions of one.
    pub fn positions(&self, facts: &Facts, block: BlockId) -> Range<usize> {
        let start = self.block_starts[block.index()] as usize;
        start..start + facts.function().blocks[block.index()].insts.len()
    }

    /// Until where a value from `defined` must live to be read at `point`.
    pub fn end_for(&self, facts: &Facts, defined: BlockId, point: Point) -> u32 {
        let cfg = &facts.cfg;
        let loops = std::iter::successors(cfg.innermost_loop(point.block), |&header| cfg.outer_loop(header));
        let entered = loops.take(MAX_LOOP_NEST).take_while(|&header| cfg.rank(header) > cfg.rank(defined)).last();
        entered.map_or(self.position(facts, point), |header| self.loop_ends[header.index()])
    }

    /// The position of the last use of each dword of `reg`, were it defined in `defined`.
    pub fn lane_ends(&self, facts: &Facts, reg: RegId, defined: BlockId) -> [u32; 16] {
        let function = facts.function();
        let mut ends = [0; 16];
        let mut whole = 0;
        for used in facts.uses.real(function, reg) {
            let point = used.point(function);
            let end = if facts.cfg.is_reachable(point.block) { self.end_for(facts, defined, point) } else { 0 };
            match used.operand(function).kind() {
                OperandKind::Virtual(_, Some(sub)) => ends
                    .iter_mut()
                    .take(sub.dword_range().end)
                    .skip(sub.dword_range().start)
                    .for_each(|lane| *lane = end.max(*lane)),
                _ => whole = end.max(whole),
            }
        }
        ends.map(|end| end.max(whole))
    }

    /// The highest pressure on `file`.
    pub fn peak(&self, file: RegisterFile) -> i32 {
        self.peaks[file as usize]
    }

    /// Whether another schedule could cost a wave, so that llc's scheduler is not free to start loads early.
    pub fn are_vgprs_short(&self) -> bool {
        4 * self.peak(RegisterFile::Vector) > 3 * self.scheduler_vgprs
    }

    fn set_limits(&mut self, facts: &Facts) {
        let (target, function) = (&facts.code.target, facts.function());
        let attribute = |key| facts.code.ir_function?.attribute(key);
        let number = |text: Option<&str>| text?.trim().parse::<u32>().ok().filter(|&number| number > 0);
        let waves_per_eu =
            |index| number(attribute("amdgpu-waves-per-eu").and_then(|range| range.split(',').nth(index)));
        let reserved = target.reserved_sgprs();
        let ceilings = [
            number(function.property("occupancy")),
            waves_per_eu(1),
            // The scheduler often saves a quarter of the VGPRs, and then SGPRs must not be the limit.
            Some(target.waves_with_vgprs(self.peak(RegisterFile::Vector) as u32 * 3 / 4)),
            Some(target.waves_with_sgprs(self.peak(RegisterFile::Scalar) as u32 + reserved)),
        ];
        self.waves =
            ceilings.into_iter().flatten().min().unwrap_or(1).max(waves_per_eu(0).unwrap_or(1)).min(target.max_waves());
        // With GFX12's dynamic VGPRs, a wave has at most eight blocks of them.
        let dynamic = number(function.property("dynamicVGPRBlockSize")).map(|block| block.saturating_mul(8));
        let caps = [number(attribute("amdgpu-num-vgpr")), dynamic];
        let vgprs = caps.into_iter().flatten().fold(target.vgprs_for_waves(self.waves), u32::min);
        let granted = target
            .sgprs_for_waves(waves_per_eu(0).unwrap_or(1))
            .min(number(attribute("amdgpu-num-sgpr")).unwrap_or(u32::MAX));
        // A callable function must save whatever it uses from s30 on.
        let callable = function.property("isEntryFunction") == Some("false") && facts.code.ir_function.is_some();
        self.all_sgprs = if callable { 30 } else { granted.saturating_sub(reserved) as i32 };
        let most_waves = ceilings[..2].iter().flatten().min().copied().unwrap_or(target.max_waves());
        self.scheduler_sgprs = target.sgprs_for_waves(most_waves).saturating_sub(reserved) as i32;
        self.scheduler_vgprs = target.vgprs_for_waves(most_waves) as i32;
        self.limit =
            [self.all_sgprs.min(target.sgprs_for_waves(self.waves).saturating_sub(reserved) as i32), vgprs as i32];
    }
}

/// The totals that a list of changes leads to.
pub fn running_sum(changes: &[i32]) -> Vec<i32> {
    let totals = changes.iter().scan(0, |total, change| {
        *total += change;
        Some(*total)
    });
    totals.collect()
}
