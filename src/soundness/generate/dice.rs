//! Decisions taken from random bytes. A smaller byte always means a plainer choice, so that
//! shrinking the bytes simplifies the function.

/// The bytes behind one statement or one heading of a function.
pub type Throw = [u8; 32];

pub struct Dice<'a>(std::slice::Iter<'a, u8>);

impl<'a> Dice<'a> {
    pub fn new(throw: &'a Throw) -> Self {
        Self(throw.iter())
    }

    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.0.next().copied().unwrap_or(0)) * count / 256
    }

    /// True in `share` of `total` cases.
    pub fn chance(&mut self, share: usize, total: usize) -> bool {
        self.below(total) + share >= total
    }

    pub fn one_in(&mut self, total: usize) -> bool {
        self.chance(1, total)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
