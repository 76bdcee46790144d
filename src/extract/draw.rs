//! Other covers than the cheapest, drawn by chance, for when that one upsets llc's register allocator.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::{Choice, Chooser, CostTable, Cover};

/// A draw that spares loads leaves one in this many as it is.
const SPARED_ONE_IN: u64 = 4;

/// One way to bend the costs. Equal draws give equal plans.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Draw {
    /// Tells it from other draws.
    pub seed: u64,
    /// Whether some scalar loads stay unmerged. Otherwise only near ties fall another way.
    pub spares_loads: bool,
}

impl Draw {
    /// Takes the cheapest cover at the bent costs.
    pub fn chooser(self, costs: &CostTable) -> impl Chooser + use<> {
        Drawing { draw: self, scalar_issue: costs.scalar_issue.into() }
    }

    fn below(self, bound: u64, key: impl Hash) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self, key)) % bound
    }
}

struct Drawing {
    draw: Draw,
    scalar_issue: u64,
}

impl Chooser for Drawing {
    fn choose(&mut self, choice: &Choice) -> Cover {
        let (group, mut problem) = (choice.scope.group, choice.problem.clone());
        let site = |piece: usize| group.site_of(&group.pieces[piece]);
        let spares_loads = self.draw.spares_loads && group.source.form.family.is_scalar();
        let is_spared = |piece: u32| self.draw.below(SPARED_ONE_IN, site(piece as usize).lanes) == 0;
        for (offer, candidate) in problem.offers.iter_mut().zip(&choice.candidates) {
            // By lanes, so that one access at several places stays tied, and still loses to the input.
            let lanes = candidate.instruction.as_ref().map_or(site(candidate.serves[0].piece).lanes, |new| new.lanes);
            offer.cost += self.draw.below(self.scalar_issue + 1, lanes);
            if spares_loads && candidate.instruction.is_some() {
                offer.serves.retain(|&mut (piece, _)| !is_spared(piece));
            }
        }
        problem.solve(choice.search_width).unwrap_or_else(|| choice.unchanged())
    }
}
