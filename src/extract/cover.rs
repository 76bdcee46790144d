//! The solver: the cheapest set of offers that serves every demand.
//!
//! This is facility location on a line. Demands are visited in order, and a state remembers
//! only what the offers opened so far can do for later demands. A state is dropped when
//! another can imitate all its futures for no more, so the result is optimal unless more
//! than `width` states survive that, which [`Cover::is_optimal`] reports.

use smallvec::SmallVec;

/// Something that can be opened at a cost and then serves demands.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// The cost of opening it.
    pub cost: u64,
    /// The demands that it can serve, in rising order, each with the cost of doing so.
    pub serves: SmallVec<[(u32, u64); 4]>,
    /// Whether, once open, it must serve all of them.
    pub all_or_nothing: bool,
}

/// Demands `0..demands`, and the offers for them.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// How many demands there are.
    pub demands: usize,
    /// The offers.
    pub offers: Vec<Offer>,
}

/// A solution.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cover {
    /// The offer that serves each demand.
    pub assignment: Vec<usize>,
    /// The total cost.
    pub cost: u64,
    /// Whether no cover is cheaper.
    pub is_optimal: bool,
}

impl Cover {
    /// The offers in use, in the order of their first demands.
    pub fn offers(&self) -> indexmap::IndexSet<usize, rustc_hash::FxBuildHasher> {
        self.assignment.iter().copied().collect()
    }
}

/// What the open offers can do for one later demand.
#[derive(Clone, Copy)]
struct Promise {
    demand: u32,
    /// It must be served by an all-or-nothing offer, which is paid for.
    bound: bool,
    cost: u64,
}

#[derive(Clone)]
struct State {
    cost: u64,
    /// The cost less what the promises are expected to save. It ranks states.
    outlook: i64,
    /// By falling demand, so that the next one is last.
    promises: SmallVec<[Promise; 8]>,
    /// The last offer opened, as an index into the trail.
    trail: Option<u32>,
}

/// What holds for a demand in every state.
#[derive(Clone)]
struct Demand {
    /// The offers that may be opened for it, with their cost of serving it.
    offers: SmallVec<[(u32, u64); 8]>,
    /// The cost of serving it without disturbing anything else.
    alone: u64,
    /// The lowest cost of serving it, if offers were paid for in equal shares.
    share: u64,
    /// The last demand at which an all-or-nothing offer for it opens.
    last_binding: Option<u32>,
}

const FALLBACK_WIDTH: usize = 8;
const NEVER: u64 = u64::MAX >> 16;

impl Problem {
    /// The cheapest cover, keeping at most `width` states at a time. `None` if there is none.
    pub fn solve(&self, width: usize) -> Option<Cover> {
        let demands = self.index_demands();
        let mut trail: Vec<(Option<u32>, u32)> = Vec::new();
        let mut states = vec![State { cost: 0, outlook: 0, promises: SmallVec::new(), trail: None }];
        let mut next = Vec::new();
        let mut is_optimal = true;
        for (index, demand) in demands.iter().enumerate() {
            for mut state in states.drain(..) {
                let promise = state.promises.last().copied().filter(|promise| promise.demand as usize == index);
                state.promises.truncate(state.promises.len() - usize::from(promise.is_some()));
                for &(offer, serve) in demand.offers.iter().filter(|_| promise.is_none_or(|promise| !promise.bound)) {
                    // An offer that is no better for this demand can wait for a later one.
                    let worth_trying = self.offers[offer as usize].all_or_nothing
                        || promise.is_none_or(|promise| serve < promise.cost);
                    if let Some(opened) =
                        worth_trying.then(|| state.opening(&self.offers[offer as usize], index as u32, serve)).flatten()
                    {
                        trail.push((state.trail, offer));
                        next.push(State { trail: Some(trail.len() as u32 - 1), ..opened });
                    }
                }
                next.extend(promise.map(|promise| State { cost: state.cost + promise.cost, ..state }));
            }
            // Once the proof of optimality is lost, a wide search is no longer worth its time.
            let width = if is_optimal { width } else { width.min(FALLBACK_WIDTH) };
            is_optimal &= prune(&mut next, &mut states, &demands, index as u32, width.max(1));
        }
        let best = states.into_iter().min_by_key(|state| state.cost)?;
        let opened = std::iter::successors(best.trail, |&step| trail[step as usize].0)
            .map(|step| trail[step as usize].1 as usize);
        Some(Cover { is_optimal, ..self.assign(opened.collect()) })
    }

    fn index_demands(&self) -> Vec<Demand> {
        let mut demands =
            vec![Demand { offers: SmallVec::new(), alone: NEVER, share: NEVER, last_binding: None }; self.demands];
        for (index, offer) in self.offers.iter().enumerate() {
            for (position, &(served, cost)) in offer.serves.iter().enumerate() {
                let demand = &mut demands[served as usize];
                demand.share = demand.share.min(offer.cost / offer.serves.len() as u64 + cost);
                if !offer.all_or_nothing || position == 0 {
                    demand.offers.push((index as u32, cost));
                }
                if !offer.all_or_nothing || offer.serves.len() == 1 {
                    demand.alone = demand.alone.min(offer.cost + cost);
                }
                if offer.all_or_nothing {
                    demand.last_binding = demand.last_binding.max(Some(offer.serves[0].0));
                }
            }
        }
        demands
    }

    /// Gives each demand to the open offer that binds it, or else to the cheapest.
    fn assign(&self, mut opened: Vec<usize>) -> Cover {
        opened.reverse();
        let mut best = vec![(true, NEVER, 0); self.demands];
        for &index in &opened {
            let offer = &self.offers[index];
            for &(demand, cost) in &offer.serves {
                let known = &mut best[demand as usize];
                if (!offer.all_or_nothing, cost) < (known.0, known.1) {
                    *known = (!offer.all_or_nothing, cost, index);
                }
            }
        }
        let assignment: Vec<usize> = best.iter().map(|&(_, _, offer)| offer).collect();
        Cover { cost: self.cost_of(&assignment), assignment, is_optimal: false }
    }

    /// The cost of giving each demand to these offers.
    pub fn cost_of(&self, assignment: &[usize]) -> u64 {
        let mut used = assignment.to_vec();
        used.sort_unstable();
        used.dedup();
        let cost = |index: usize| {
            let offer = &self.offers[index];
            offer.cost
                + offer
                    .serves
                    .iter()
                    .filter(|(demand, _)| assignment[*demand as usize] == index)
                    .map(|(_, cost)| cost)
                    .sum::<u64>()
        };
        used.into_iter().map(cost).sum()
    }
}

impl State {
    /// The state after `offer` is opened for `demand`, unless two offers would bind one demand.
    fn opening(&self, offer: &Offer, demand: u32, serve: u64) -> Option<Self> {
        let mut state = Self { cost: self.cost + offer.cost + serve, promises: SmallVec::new(), ..*self };
        let mut older = self.promises.iter().copied().peekable();
        for &(later, cost) in offer.serves.iter().rev().take_while(|(later, _)| *later > demand) {
            while let Some(promise) = older.next_if(|promise| promise.demand > later) {
                state.promises.push(promise);
            }
            let promise = match (older.next_if(|promise| promise.demand == later), offer.all_or_nothing) {
                (Some(Promise { bound: true, .. }), true) => return None,
                (Some(old), false) if old.bound || old.cost <= cost => old,
                (_, bound) => {
                    state.cost += if bound { cost } else { 0 };
                    Promise { demand: later, bound, cost: if bound { 0 } else { cost } }
                }
            };
            state.promises.push(promise);
        }
        state.promises.extend(older);
        Some(state)
    }

    /// Whether this state can follow any future of `other` at no higher cost.
    fn dominates(&self, other: &Self, demands: &[Demand], done: u32) -> bool {
        let Some(mut slack) = other.cost.checked_sub(self.cost) else { return false };
        let mut own = self.promises.iter().peekable();
        let hinders = |promise: &Promise| promise.bound && demands[promise.demand as usize].last_binding > Some(done);
        for theirs in &other.promises {
            if std::iter::from_fn(|| own.next_if(|promise| promise.demand > theirs.demand)).any(hinders) {
                return false;
            }
            let ours = own.next_if(|promise| promise.demand == theirs.demand);
            let cost = ours.map_or(NEVER, |promise| promise.cost).min(demands[theirs.demand as usize].alone);
            match slack.checked_sub(cost.saturating_sub(theirs.cost)) {
                Some(rest) if theirs.bound || !ours.is_some_and(hinders) => slack = rest,
                _ => return false,
            }
        }
        !own.any(hinders)
    }
}

/// Moves the states worth keeping into `kept`. Returns whether none was lost to `width`.
fn prune(states: &mut Vec<State>, kept: &mut Vec<State>, demands: &[Demand], done: u32, width: usize) -> bool {
    for state in states.iter_mut() {
        let saved = |promise: &Promise| demands[promise.demand as usize].share.saturating_sub(promise.cost);
        state.outlook = state.cost as i64 - state.promises.iter().map(saved).sum::<u64>() as i64;
    }
    states.sort_by_cached_key(|state| (state.outlook, state.cost));
    for state in states.drain(..) {
        if !kept.iter().any(|better| better.dominates(&state, demands, done)) {
            if kept.len() == width {
                return false;
            }
            kept.push(state);
        }
    }
    true
}
