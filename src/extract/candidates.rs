//! Reading a saturated e-graph as a cover problem: which instruction can serve which piece.

use egg::Id;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::price::Pricer;
use super::rent::charge_rent;
use super::{CostTable, Cover, Offer, Problem, RegisterPrices, Terms};
use crate::analysis::{Role, Scope};
use crate::egraph::{Node, Saturated, Unit};
use crate::isa::{Family, Lanes};
use crate::mir::Point;

/// An instruction that the e-graph offers.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// The unit that runs it.
    pub unit: Unit,
    /// What it touches, counted from the source's base.
    pub lanes: Lanes,
    /// Where it stands.
    pub place: Point,
    /// Whether it needs an addition that moves its base.
    pub moves_base: bool,
    /// Whether it is an exact merge within one block, of at most eight dwords. Those are
    /// made whatever the register pressure, as in LLVM.
    pub is_local: bool,
}

/// One piece that a candidate can serve.
#[derive(Clone, Copy, Debug)]
pub struct Serve {
    /// The piece, by its index in the group.
    pub piece: usize,
    /// The lanes that it takes.
    pub taken: Lanes,
    /// The rule that said so, by its index in the set; none for an input instruction.
    pub rule: Option<usize>,
    /// What serving it adds to the cost.
    pub terms: Terms,
}

/// One way to serve some pieces.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// A new instruction, or `None` to keep the input instruction of its pieces.
    pub instruction: Option<Instruction>,
    /// What it can serve, by rising piece.
    pub serves: SmallVec<[Serve; 2]>,
    /// What it costs before it serves anything.
    pub terms: Terms,
}

/// All that can be chosen for one group.
#[derive(Debug)]
pub struct Choice<'c, 's, 'a> {
    /// The group.
    pub scope: &'c Scope<'s, 'a>,
    /// Its e-graph.
    pub saturated: &'c Saturated,
    /// The candidates. The first keep the input, one for each access of the group.
    pub candidates: Vec<Candidate>,
    /// One demand per piece and one offer per candidate.
    pub problem: Problem,
    /// The most states that the solver keeps.
    pub search_width: usize,
}

/// The candidates in a group's e-graph, with their costs but for registers.
pub(super) fn collect(scope: &Scope, saturated: &Saturated, costs: &CostTable) -> Vec<Candidate> {
    let group = scope.group;
    let pricer = Pricer { scope, costs };
    let mut candidates =
        vec![Candidate { instruction: None, serves: SmallVec::new(), terms: Terms::default() }; group.sites.len()];
    let mut offered: IndexMap<(Id, Unit), SmallVec<[Serve; 2]>, FxBuildHasher> = IndexMap::default();
    for (index, piece) in group.pieces.iter().enumerate() {
        candidates[piece.site].serves.push(Serve {
            piece: index,
            taken: piece.lanes,
            rule: None,
            terms: Terms::default(),
        });
        for (instruction, taken, rule) in parts(saturated, saturated.roots[index]) {
            let serves = offered.entry(instruction).or_default();
            if taken.count() == piece.lanes.count() && serves.last().is_none_or(|last| last.piece != index) {
                serves.push(Serve { piece: index, taken, rule, terms: Terms::default() });
            }
        }
    }
    candidates.extend(offered.into_iter().filter_map(|(class, serves)| candidate(scope, saturated, class, serves)));
    candidates.retain_mut(|candidate| pricer.price(candidate));
    candidates
}

impl<'c, 's, 'a> Choice<'c, 's, 'a> {
    pub(super) fn new(
        scope: &'c Scope<'s, 'a>,
        saturated: &'c Saturated,
        mut candidates: Vec<Candidate>,
        costs: &CostTable,
        prices: &RegisterPrices,
    ) -> Self {
        let group = scope.group;
        charge_rent(scope, &mut candidates, costs, prices);
        let offer = |candidate: &Candidate| Offer {
            cost: candidate.terms.total(),
            serves: candidate.serves.iter().map(|serve| (serve.piece as u32, serve.terms.total())).collect(),
            all_or_nothing: candidate.instruction.is_none() || group.role == Role::Store,
        };
        let problem = Problem { demands: group.pieces.len(), offers: candidates.iter().map(offer).collect() };
        Self { scope, saturated, candidates, problem, search_width: costs.search_width as usize }
    }

    /// The cover that changes nothing.
    pub fn unchanged(&self) -> Cover {
        let assignment: Vec<usize> = self.scope.group.pieces.iter().map(|piece| piece.site).collect();
        Cover { cost: self.problem.cost_of(&assignment), assignment, is_optimal: false }
    }

    /// The cheapest cover. A tie keeps the input.
    pub fn cheapest(&self) -> Cover {
        let unchanged = self.unchanged();
        match (self.candidates.len() > self.scope.group.sites.len()).then(|| self.problem.solve(self.search_width)) {
            Some(Some(best)) if best.cost < unchanged.cost => best,
            best => Cover { is_optimal: best.is_none_or(|best| best.is_some_and(|best| best.is_optimal)), ..unchanged },
        }
    }
}

/// The instructions that an e-class is a part of, each with the unit that must run it, the lanes
/// taken and the rule.
fn parts(saturated: &Saturated, root: Id) -> impl Iterator<Item = ((Id, Unit), Lanes, Option<usize>)> {
    saturated.graph[root].nodes.iter().flat_map(move |node| {
        let (nodes, unit) = match node {
            Node::FirstLane([value]) => (saturated.graph[*value].nodes.as_slice(), Unit::Vector),
            _ => (std::slice::from_ref(node), Unit::Own),
        };
        nodes.iter().filter_map(move |inner| {
            let &Node::Part([instruction, lanes, _]) = inner else { return None };
            let Node::Lanes(taken) = saturated.only(lanes) else { return None };
            Some(((instruction, unit), taken, saturated.origin(node)))
        })
    })
}

fn operands(saturated: &Saturated, instruction: Id) -> Option<(Unit, Lanes, Point, Role)> {
    let (ids, role) = match saturated.only(instruction) {
        Node::Read(ids) => (ids, Role::Load),
        Node::Write(ids) => (ids, Role::Store),
        Node::Base(ids) => (ids, Role::Address),
        _ => return None,
    };
    match ids.map(|id| saturated.only(id)) {
        [Node::Source(unit), Node::Lanes(lanes), Node::Place(place)] => Some((unit, lanes, place, role)),
        _ => None,
    }
}

/// The candidate for an instruction's e-class, unless it cannot be written down.
fn candidate(
    scope: &Scope,
    saturated: &Saturated,
    (class, needed): (Id, Unit),
    mut serves: SmallVec<[Serve; 2]>,
) -> Option<Candidate> {
    let group = scope.group;
    let (unit, lanes, place, role) = operands(saturated, class)?;
    let site = |serve: &Serve| group.site_of(&group.pieces[serve.piece]);
    serves.retain(|serve| lanes.contains(serve.taken) && scope.can_stand_in(site(serve), place));
    let has_unit = unit == needed && (unit == Unit::Own || group.source.form.family == Family::Generic);
    // A write needs data for each of its lanes, once.
    let is_filled = || {
        let mut taken: SmallVec<[Lanes; 4]> = serves.iter().map(|serve| serve.taken).collect();
        taken.sort_unstable_by_key(|lanes| lanes.start());
        taken.iter().map(|lanes| lanes.count()).sum::<u32>() == lanes.count()
            && taken.windows(2).all(|pair| !pair[0].overlaps(pair[1]))
    };
    if serves.is_empty() || role != group.role || !has_unit || (role == Role::Store && !is_filled()) {
        return None;
    }
    let moves_base = scope.addressing(lanes, place)?.adds();
    let mut covered = lanes.start();
    for nearby in serves.iter().map(site).filter(|site| site.here.block == place.block) {
        covered = if nearby.lanes.start() <= covered { covered.max(nearby.lanes.end()) } else { covered };
    }
    let is_local = match lanes {
        Lanes::Bytes { len, .. } if role == Role::Load => len <= 32 && covered >= lanes.end(),
        _ => covered > lanes.start() || role != Role::Load,
    };
    Some(Candidate {
        instruction: Some(Instruction { unit, lanes, place, moves_base, is_local }),
        serves,
        terms: Terms::default(),
    })
}
