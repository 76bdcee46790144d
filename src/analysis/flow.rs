//! What is sure to run, and where instructions may be added.

use super::Facts;
use super::order::Events;
use crate::isa::{is_debug, is_terminator, may_end_wave};
use crate::mir::{BlockId, Cfg, Forest, Function, InstId, OperandFlags, Physical, Point};

/// How many blocks a walk up a tree of blocks may take. It keeps deep nests linear.
pub(super) const MAX_WALK: usize = 256;
/// How far ahead a reader of SCC is looked for.
const MAX_SCC_DISTANCE: usize = 64;

#[derive(Debug)]
pub struct Flow {
    /// The first block that all paths from a block's end reach without a loop or a stop.
    next_certain: Vec<Option<BlockId>>,
    /// Each block below the next certain one, unless it holds a stop.
    certain_tree: Forest,
    /// Instructions after which the wave may not go on, in text order.
    stops: Vec<InstId>,
    /// How many branch arms hold each block.
    arm_depth: Vec<u32>,
    /// For each block, the innermost of those arms.
    arm: Vec<Option<BlockId>>,
}

impl Flow {
    pub(super) fn new(function: &Function, cfg: &Cfg, events: &Events) -> Self {
        let mut stops: Vec<InstId> = function.inst_ids().filter(|&inst| may_end_wave(function.opcode(inst))).collect();
        stops.extend(&events.walls);
        stops.sort_unstable();
        let blocks = function.blocks.len();
        let mut flow = Self {
            next_certain: vec![None; blocks],
            certain_tree: Forest::default(),
            stops,
            arm_depth: vec![0; blocks],
            arm: vec![None; blocks],
        };
        for &block in cfg.order.iter().rev() {
            let forward = function.blocks[block.index()]
                .successors
                .iter()
                .map(|&next| (cfg.rank(next) > cfg.rank(block)).then_some(next));
            flow.next_certain[block.index()] = forward.reduce(|a, b| flow.meet(function, cfg, a?, b?)).flatten();
        }
        flow.certain_tree = Forest::new(blocks, cfg.order.iter().rev().copied(), |block| flow.past(function, block));
        for &block in &cfg.order {
            let Some(parent) = cfg.dominator(block) else { continue };
            let from = &function.blocks[parent.index()];
            let branches = from.successors.len() > 1 && cfg.loop_depth(block) >= cfg.loop_depth(parent);
            let after_kill = function.insts_in(parent).rev().take(2).any(|inst| may_end_wave(function.opcode(inst)));
            let is_arm = cfg.predecessors(block).len() == 1 && (branches || after_kill);
            flow.arm_depth[block.index()] = flow.arm_depth[parent.index()] + u32::from(is_arm);
            flow.arm[block.index()] = if is_arm { Some(block) } else { flow.arm[parent.index()] };
        }
        flow
    }

    fn stops_within(&self, from: u32, to: u32) -> bool {
        self.stops.get(self.stops.partition_point(|stop| stop.0 < from)).is_some_and(|stop| stop.0 < to)
    }

    /// The next certain block after all of `block` has run.
    fn past(&self, function: &Function, block: BlockId) -> Option<BlockId> {
        let insts = &function.blocks[block.index()].insts;
        self.next_certain[block.index()].filter(|_| !self.stops_within(insts.start, insts.end))
    }

    fn meet(&self, function: &Function, cfg: &Cfg, mut a: BlockId, mut b: BlockId) -> Option<BlockId> {
        for _ in 0..MAX_WALK {
            if a == b {
                return Some(a);
            }
            let earlier = if cfg.rank(a) < cfg.rank(b) { &mut a } else { &mut b };
            *earlier = self.past(function, *earlier)?;
        }
        None
    }

    /// How many branch arms hold `block`. What follows a kill counts as one.
    pub fn arm_depth(&self, block: BlockId) -> u32 {
        self.arm_depth[block.index()]
    }

    /// The first block of the innermost arm that holds `block`.
    pub fn arm(&self, block: BlockId) -> Option<BlockId> {
        self.arm[block.index()]
    }
}

impl Facts<'_> {
    /// Whether `to` has run, or is bound to, whenever the wave is at `from`.
    pub fn is_certain(&self, from: Point, to: Point) -> bool {
        let (function, flow) = (self.function(), &self.flow);
        if self.cfg.point_dominates(to, from) {
            return true;
        }
        if from.block == to.block {
            return !flow.stops_within(from.next, to.next);
        }
        let insts = |block: BlockId| &function.blocks[block.index()].insts;
        flow.next_certain[from.block.index()].is_some_and(|next| flow.certain_tree.holds(to.block, next))
            && self.cfg.dominates(from.block, to.block)
            && !flow.stops_within(from.next, insts(from.block).end)
            && !flow.stops_within(insts(to.block).start, to.next)
    }

    /// The last point of `block` that takes an instruction: before its terminators.
    pub(super) fn last_point(&self, block: BlockId) -> Point {
        let function = self.function();
        let tail = function
            .insts_in(block)
            .rev()
            .take_while(|&inst| is_terminator(function.opcode(inst)) || is_debug(function.opcode(inst)));
        let first_terminator = tail.filter(|&inst| is_terminator(function.opcode(inst))).last();
        Point { block, next: first_terminator.map_or(function.blocks[block.index()].insts.end, |inst| inst.0) }
    }

    /// The first point of `block` that takes an instruction: after its PHIs and EXEC set-up.
    pub(super) fn first_point(&self, block: BlockId) -> Point {
        let function = self.function();
        let head =
            function.insts_in(block).take_while(|&inst| matches!(function.opcode(inst), "PHI" | "G_PHI" | "SI_END_CF"));
        Point { block, next: function.blocks[block.index()].insts.start + head.count() as u32 }
    }

    /// Whether an instruction at `point` may overwrite SCC.
    pub fn is_scc_dead(&self, point: Point) -> bool {
        let function = self.function();
        let block = &function.blocks[point.block.index()];
        let is_scc = |operand: &&crate::mir::Operand| operand.physical() == Some(Physical::Scc);
        let mut ahead = (point.next..block.insts.end).map(InstId).filter(|&inst| !is_debug(function.opcode(inst)));
        for inst in ahead.by_ref().take(MAX_SCC_DISTANCE) {
            let mut operands = function.operands(inst).iter().filter(is_scc).peekable();
            if operands.peek().is_some() {
                return operands.all(|operand| operand.is_def() || operand.flags.has(OperandFlags::UNDEF));
            }
        }
        // Nothing near reads it, so it is dead if nothing before has left a value.
        let behind = (block.insts.start..point.next).rev().map(InstId).take(MAX_SCC_DISTANCE);
        let last_def = behind.flat_map(|inst| function.operands(inst)).filter(is_scc).find(|operand| operand.is_def());
        last_def.map_or(!self.events.scc_is_read, |def| def.flags.has(OperandFlags::DEAD))
            || (ahead.next().is_none() && !self.events.scc_crosses_blocks)
    }
}
