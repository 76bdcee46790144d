//! Trees of blocks, numbered so that ancestry is one comparison.

use super::BlockId;

/// A forest over some of a function's blocks.
#[derive(Clone, Debug, Default)]
pub struct Forest {
    /// By block, its number in a preorder and the size of its subtree.
    spans: Vec<(u32, u32)>,
}

impl Forest {
    /// `order` lists the forest's blocks, each after its parent.
    pub fn new(
        blocks: usize,
        order: impl DoubleEndedIterator<Item = BlockId> + Clone,
        parent: impl Fn(BlockId) -> Option<BlockId>,
    ) -> Self {
        let mut spans = vec![(u32::MAX, 0); blocks];
        for block in order.clone().rev() {
            spans[block.index()].1 += 1;
            if let Some(parent) = parent(block) {
                spans[parent.index()].1 += spans[block.index()].1;
            }
        }
        // The last entry hands out the numbers of the roots.
        let mut next_numbers = vec![0; blocks + 1];
        for block in order {
            let next = &mut next_numbers[parent(block).map_or(blocks, BlockId::index)];
            spans[block.index()].0 = *next;
            *next += spans[block.index()].1;
            next_numbers[block.index()] = spans[block.index()].0 + 1;
        }
        Self { spans }
    }

    /// Whether `block` is in the forest, and is `ancestor` or lies below it.
    pub fn holds(&self, ancestor: BlockId, block: BlockId) -> bool {
        let (first, size) = self.spans[ancestor.index()];
        self.spans[block.index()].0.wrapping_sub(first) < size
    }
}
