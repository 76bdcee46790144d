//! The cost model: what a candidate and each piece that it serves cost.

use super::{Candidate, CostTable, Instruction, Serve};
use crate::analysis::{Piece, Role, Scope, Site};
use crate::egraph::Unit;
use crate::isa::{Bank, Extension, Family, Field, Lanes, RegClass, Spaces};
use crate::mir::{BlockId, MemFlags};
use crate::target::Features;

/// Deeper loops and branches weigh no more or less than this many.
const MAX_LOOPS: u32 = 3;
const MAX_BRANCHES: u32 = 20;

/// A cost, by what it pays for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// Issuing the instruction.
    pub issue: u64,
    /// The data that it moves.
    pub bytes: u64,
    /// ALU work and copies.
    pub alu: u64,
    /// Registers held where they are short.
    pub registers: u64,
    /// A token for changing anything, so that a tie keeps the input.
    pub change: u64,
}

impl Terms {
    /// The sum.
    pub fn total(&self) -> u64 {
        self.issue + self.bytes + self.alu + self.registers + self.change
    }
}

pub(super) struct Pricer<'p, 's, 'a> {
    pub scope: &'p Scope<'s, 'a>,
    pub costs: &'p CostTable,
}

impl Pricer<'_, '_, '_> {
    /// Fills in the costs and drops what cannot be served. Returns whether anything is left.
    pub fn price(&self, candidate: &mut Candidate) -> bool {
        let Candidate { instruction, serves, terms } = candidate;
        let group = self.scope.group;
        let Some(instruction) = instruction else {
            *terms = self.kept(serves);
            return true;
        };
        let offered = serves.len();
        serves.retain(|serve| {
            self.serving(instruction, &group.pieces[serve.piece], serve.taken)
                .map(|terms| serve.terms = terms)
                .is_some()
        });
        let family = if instruction.unit == Unit::Vector { Family::Global } else { group.source.form.family };
        let (place, additions) = (instruction.place, u32::from(instruction.moves_base));
        *terms = match group.role {
            Role::Address => Terms { alu: self.alu(2 * additions, place.block), ..Terms::default() },
            _ => Terms { alu: self.alu(additions, place.block), ..self.access(family, instruction.lanes, place.block) },
        };
        terms.change = 1;
        !serves.is_empty() && (group.role != Role::Store || serves.len() == offered)
    }

    fn weighted(&self, cost: u32, block: BlockId) -> u64 {
        let loops = self.scope.facts.cfg.loop_depth(block).min(MAX_LOOPS);
        (0..loops).fold(cost.into(), |cost, _| cost * u64::from(self.costs.loop_percent.min(10_000)) / 100)
    }

    fn alu(&self, instructions: u32, block: BlockId) -> u64 {
        u64::from(instructions) * self.weighted(self.costs.alu, block)
    }

    fn registers(&self, lanes: Lanes) -> u32 {
        self.scope.group.source.form.packing(&self.scope.facts.code.target).registers(lanes)
    }

    fn access(&self, family: Family, lanes: Lanes, block: BlockId) -> Terms {
        let costs = self.costs;
        let (issue, dword) = match family {
            Family::Scalar | Family::ScalarBuffer | Family::Generic => (costs.scalar_issue, costs.scalar_dword),
            Family::Lds => (costs.lds_issue, costs.vector_dword),
            Family::Image => {
                let discount =
                    costs.branch_percent.saturating_mul(self.scope.facts.flow.arm_depth(block).min(MAX_BRANCHES));
                (costs.image_issue * 100u32.saturating_sub(discount) / 100, costs.vector_dword)
            }
            _ => (costs.vector_issue, costs.vector_dword),
        };
        let moved = match (lanes, self.registers(lanes)) {
            // Two addresses take two passes through the LDS banks, and three dwords as long as four.
            (Lanes::Pair { .. }, registers) => registers + 1,
            (_, 3) if family == Family::Lds => 4,
            (_, registers) => registers,
        };
        Terms { issue: self.weighted(issue, block), bytes: self.weighted(dword * moved, block), ..Terms::default() }
    }

    /// The input instruction, with the instructions that go if it goes.
    fn kept(&self, serves: &[Serve]) -> Terms {
        let (facts, group) = (self.scope.facts, self.scope.group);
        let site = group.site_of(&group.pieces[serves[0].piece]);
        let block = site.here.block;
        if group.role == Role::Address {
            return Terms { alu: self.alu(2 * u32::from(facts.has_own_addition(site)), block), ..Terms::default() };
        }
        let pieces = serves.iter().map(|serve| &group.pieces[serve.piece]);
        let steps = pieces
            .map(|piece| u32::from(piece.extractor.is_some()) + self.copies(site.lanes, piece.lanes))
            .sum::<u32>();
        let mut terms = Terms {
            alu: self.alu(steps + u32::from(site.is_uniform), block),
            ..self.access(site.access.form.family, site.lanes, block)
        };
        let wanted = || serves.iter().map(|serve| self.registers(serve.taken)).sum::<u32>();
        let has_dead_channels = site.access.form.family == Family::Image && wanted() < self.registers(site.lanes);
        if has_dead_channels && facts.pressure().are_vgprs_short() {
            // llc's scheduler keeps more reads in flight if they are narrower, and takes more VGPRs than that saves.
            terms.bytes = self.weighted(self.costs.vector_dword * wanted(), block);
        }
        if site.access.form.family == Family::Generic && !self.is_selectable(site) {
            terms.issue = self.weighted(self.costs.unselectable, block);
        }
        terms
    }

    /// Whether selection has a pattern for a uniform extending load.
    fn is_selectable(&self, site: &Site) -> bool {
        let (function, target) = (self.scope.facts.function(), &self.scope.facts.code.target);
        let to_dword = site
            .result(function)
            .and_then(|result| RegClass::of(function, result))
            .is_some_and(|class| class.bits == 32);
        let is_uniform_memory = site.memory(function).is_some_and(|memory| {
            let is_constant = matches!(memory.address_space, 4 | 6)
                || memory.flags.has(MemFlags::INVARIANT.with(MemFlags::NO_CLOBBER));
            memory.align >= site.lanes.count() && is_constant && self.scope.group.source.spaces == Spaces::GLOBAL
        });
        target.generation() >= 12 && to_dword && is_uniform_memory
    }

    /// The moves that bring a tuple from `wide` into aligned registers.
    fn copies(&self, wide: Lanes, taken: Lanes) -> u32 {
        let (form, target) = (&self.scope.group.source.form, &self.scope.facts.code.target);
        let registers = self.registers(taken);
        let first = wide.rank(taken.start()).unwrap_or(0) / form.packing(target).lanes_per_register;
        match (registers, form.family.is_scalar()) {
            (1, _) => 0,
            (_, false) => registers * u32::from(target.has(Features::ALIGNED_VGPRS) && first % 2 == 1),
            (_, true) if first.is_multiple_of(registers.next_power_of_two().min(4)) => 0,
            (_, true) if first.is_multiple_of(2) => registers.div_ceil(2),
            (_, true) => registers,
        }
    }

    /// `None` if the glue cannot be written.
    fn serving(&self, instruction: &Instruction, piece: &Piece, taken: Lanes) -> Option<Terms> {
        let (facts, group) = (self.scope.facts, self.scope.group);
        let (site, form) = (group.site_of(piece), &group.source.form);
        let packing = form.packing(&facts.code.target);
        let glue_point =
            if facts.cfg.point_dominates(instruction.place, site.here) { site.here } else { instruction.place };
        let bit = packing.bits(instruction.lanes.rank(taken.start())?);
        let is_agpr =
            |data| RegClass::of_operand(facts.function(), data).is_some_and(|class| class.bank == Bank::Accumulator);
        let steps = match taken {
            _ if group.role == Role::Address => 0,
            // A write2 would need a copy, which LLVM 19 folds away into an illegal instruction.
            _ if matches!(instruction.lanes, Lanes::Pair { .. }) && site.access.operands(Field::Data).any(is_agpr) => {
                return None;
            }
            _ if instruction.unit == Unit::Vector => 2,
            Lanes::Channels(_) => {
                let mut ranks = taken.runs().filter_map(|(channel, _)| instruction.lanes.rank(channel)).enumerate();
                let is_in_place = bit.is_multiple_of(32)
                    && ranks.all(|(index, rank)| packing.bits(rank) == bit + packing.bits(index as u32));
                if is_in_place {
                    self.copies(instruction.lanes, taken)
                } else {
                    self.registers(taken) * (3 * packing.lanes_per_register - 2)
                }
            }
            _ if packing.bits(taken.count()) >= 32 => {
                bit.is_multiple_of(32).then(|| self.copies(instruction.lanes, taken))?
            }
            _ if instruction.lanes == taken => 0,
            _ => {
                let clobbers_scc =
                    form.family == Family::Scalar && !(bit.is_multiple_of(32) && piece.extension == Extension::Sign);
                let in_one_dword = bit % 32 + packing.bits(taken.count()) <= 32;
                (in_one_dword && (!clobbers_scc || facts.is_scc_dead(glue_point))).then_some(1)?
            }
        };
        Some(Terms { alu: self.alu(steps, glue_point.block), ..Terms::default() })
    }
}
