//! The shape of the control-flow graph: order, dominators and loops.

use smallvec::SmallVec;

use super::{BlockId, Forest, Function, Point};

const UNREACHABLE: u32 = u32::MAX;

/// Facts about a function's control flow. No step recurses, whatever the nesting.
#[derive(Debug)]
pub struct Cfg {
    /// The reachable blocks in reverse postorder.
    pub order: Vec<BlockId>,
    /// Whether every cycle is a natural loop.
    pub reducible: bool,
    nodes: Vec<Node>,
    dominator_tree: Forest,
    loop_tree: Forest,
}

#[derive(Clone, Debug, Default)]
struct Node {
    rank: u32,
    predecessors: SmallVec<[BlockId; 2]>,
    dominator: Option<BlockId>,
    innermost_loop: Option<BlockId>,
    /// For a loop header, the header of the loop around it.
    outer_loop: Option<BlockId>,
    loop_depth: u32,
}

impl Cfg {
    /// Analyses `function`.
    pub fn new(function: &Function) -> Self {
        let nodes = vec![Node { rank: UNREACHABLE, ..Node::default() }; function.blocks.len()];
        let mut cfg = Self {
            order: reverse_postorder(function),
            reducible: true,
            nodes,
            dominator_tree: Forest::default(),
            loop_tree: Forest::default(),
        };
        for (rank, &block) in cfg.order.iter().enumerate() {
            cfg.nodes[block.index()].rank = rank as u32;
            for successor in &function.blocks[block.index()].successors {
                cfg.nodes[successor.index()].predecessors.push(block);
            }
        }
        cfg.find_dominators();
        cfg.find_loops();
        cfg.loop_tree = Forest::new(cfg.nodes.len(), cfg.order.iter().copied(), |header| cfg.outer_loop(header));
        cfg
    }

    /// Whether the entry leads to `block`.
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rank(block) != UNREACHABLE
    }

    /// The block's position in [`Self::order`].
    pub fn rank(&self, block: BlockId) -> u32 {
        self.nodes[block.index()].rank
    }

    /// Its reachable predecessors, in the same order.
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.nodes[block.index()].predecessors
    }

    /// Its immediate dominator.
    pub fn dominator(&self, block: BlockId) -> Option<BlockId> {
        self.nodes[block.index()].dominator
    }

    /// Whether every path to `block` passes `dominator`, or they are the same.
    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        dominator == block || self.dominator_tree.holds(dominator, block)
    }

    /// Whether every path to `point` passes `dominator`, or they are the same.
    pub fn point_dominates(&self, dominator: Point, point: Point) -> bool {
        if dominator.block == point.block {
            dominator.next <= point.next
        } else {
            self.dominates(dominator.block, point.block)
        }
    }

    /// The header of the innermost loop that holds `block`.
    pub fn innermost_loop(&self, block: BlockId) -> Option<BlockId> {
        self.nodes[block.index()].innermost_loop
    }

    /// The header of the loop around the loop with this `header`.
    pub fn outer_loop(&self, header: BlockId) -> Option<BlockId> {
        self.nodes[header.index()].outer_loop
    }

    /// Whether `block` lies in the loop with this `header`.
    pub fn loop_holds(&self, header: BlockId, block: BlockId) -> bool {
        self.innermost_loop(block).is_some_and(|inner| self.loop_tree.holds(header, inner))
    }

    /// How many loops hold `block`.
    pub fn loop_depth(&self, block: BlockId) -> u32 {
        self.nodes[block.index()].loop_depth
    }

    /// Cooper, Harvey and Kennedy's iteration. Meeting the latest predecessor first keeps a
    /// block with thousands of them linear.
    fn find_dominators(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in self.order.iter().skip(1) {
                let known = |block: &BlockId| self.rank(*block) == 0 || self.dominator(*block).is_some();
                let dominator =
                    self.predecessors(block).iter().rev().copied().filter(known).reduce(|a, b| self.meet(a, b));
                changed |= std::mem::replace(&mut self.nodes[block.index()].dominator, dominator) != dominator;
            }
        }
        self.dominator_tree = Forest::new(self.nodes.len(), self.order.iter().copied(), |block| self.dominator(block));
    }

    fn meet(&self, mut a: BlockId, mut b: BlockId) -> BlockId {
        while a != b {
            let later = if self.rank(a) > self.rank(b) { &mut a } else { &mut b };
            *later = self.dominator(*later).unwrap_or(BlockId(0));
        }
        a
    }

    /// Inner loops first; each is then collapsed into its header, so every block is walked once.
    fn find_loops(&mut self) {
        let mut collapsed: Vec<BlockId> = (0..self.nodes.len() as u32).map(BlockId).collect();
        for &header in self.order.iter().rev() {
            let latches =
                self.predecessors(header).iter().copied().filter(|&latch| self.rank(latch) >= self.rank(header));
            let (mut pending, side_entries): (Vec<_>, Vec<_>) =
                latches.partition(|&latch| self.dominates(header, latch));
            self.reducible &= side_entries.is_empty();
            if !pending.is_empty() {
                self.nodes[header.index()].innermost_loop = Some(header);
            }
            while let Some(mut block) = pending.pop() {
                while collapsed[block.index()] != block {
                    collapsed[block.index()] = collapsed[collapsed[block.index()].index()];
                    block = collapsed[block.index()];
                }
                if block != header {
                    collapsed[block.index()] = header;
                    let node = &mut self.nodes[block.index()];
                    *if node.innermost_loop.is_some() { &mut node.outer_loop } else { &mut node.innermost_loop } =
                        Some(header);
                    pending.extend(&node.predecessors);
                }
            }
        }
        for &block in &self.order {
            self.nodes[block.index()].loop_depth = match self.innermost_loop(block) {
                Some(header) if header == block => {
                    1 + self.outer_loop(header).map_or(0, |outer| self.loop_depth(outer))
                }
                header => header.map_or(0, |header| self.loop_depth(header)),
            };
        }
    }
}

fn reverse_postorder(function: &Function) -> Vec<BlockId> {
    let mut order = Vec::with_capacity(function.blocks.len());
    let mut seen = vec![false; function.blocks.len()];
    let mut stack = Vec::new();
    if let Some(entry) = function.blocks.first() {
        seen[0] = true;
        stack.push((BlockId(0), entry.successors.iter()));
    }
    while let Some((block, successors)) = stack.last_mut() {
        match successors.rfind(|successor| !seen[successor.index()]) {
            Some(&next) => {
                seen[next.index()] = true;
                stack.push((next, function.blocks[next.index()].successors.iter()));
            }
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}
