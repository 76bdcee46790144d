//! Deciding a whole function, group by group.

use tracing::debug_span;

use super::explored::{Explored, Shelf};
use super::{Choice, CostTable, Cover, Forecast, Planned, RegisterPrices, Restraint};
use crate::analysis::{Facts, Schedule, Scope, Wave, waves};
use crate::egraph::RuleSet;
use crate::mir::InstId;

/// A function with more accesses takes fewer rounds, and keeps no e-graph between them.
const LARGE_FUNCTION: usize = 1024;
/// From this many accesses on, another thread finds the register pressure while the first groups saturate.
const BUSY_FUNCTION: usize = 160;
/// How often prices are halved back while half of the budget is unused.
const MAX_BISECTIONS: usize = 3;

/// What extraction works with.
#[derive(Clone, Copy, Debug)]
pub struct Settings<'o> {
    /// The rules.
    pub rules: &'o RuleSet,
    /// The costs of the function's generation.
    pub costs: &'o CostTable,
    /// Whether bytes may be read that the input does not read.
    pub overfetch: bool,
    /// Whether to find out how many merges range checks prevent.
    pub count_held_back: bool,
    /// How far the function is held back.
    pub restraint: Restraint,
}

/// Picks a cover for each group. Reports watch the choices through this, and force some.
pub trait Chooser {
    /// Whether to record near misses, and to be asked about groups that cannot change.
    fn explores(&self) -> bool {
        false
    }

    /// The cover to use for a group.
    fn choose(&mut self, choice: &Choice) -> Cover {
        choice.cheapest()
    }

    /// Learns that its choices so far are dropped, because they need too many registers.
    fn retreat(&mut self) {}
}

/// Takes the cheapest cover.
#[derive(Clone, Copy, Debug)]
pub struct Cheapest;

impl Chooser for Cheapest {}

/// The changes to one function.
#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// The new instructions of each group that changes, in the order of deciding. They are
    /// numbered in that order in [`crate::analysis::Atom::Fetched`].
    pub groups: Vec<Vec<Planned<'a>>>,
    /// Where everything ends up.
    pub schedule: Schedule,
    /// How many more instructions relaxed range checks would remove.
    pub held_back_by_bounds: usize,
    /// A rule that hit a bound of saturation, and the first access of its group.
    pub runaway: Option<(usize, InstId)>,
    /// How many groups were too tangled for the solver to prove its cover the cheapest.
    pub unproved_optima: usize,
    /// What registers cost in the round that made it.
    pub prices: RegisterPrices,
}

/// Plans a function within its register budget.
pub fn plan<'a>(facts: &'a Facts<'a>, settings: &Settings, chooser: &mut dyn Chooser) -> Plan<'a> {
    if !(BUSY_FUNCTION..=LARGE_FUNCTION).contains(&facts.sites.len()) {
        return search_prices(facts, settings, chooser);
    }
    rayon::in_place_scope(|threads| {
        threads.spawn(|_| _ = facts.pressure());
        search_prices(facts, settings, chooser)
    })
}

fn search_prices<'a>(facts: &'a Facts<'a>, settings: &Settings, chooser: &mut dyn Chooser) -> Plan<'a> {
    let mut prices = match settings.restraint {
        Restraint::Local | Restraint::VectorOnly | Restraint::Untouched => RegisterPrices::prohibitive(),
        _ if facts.sites.len() > LARGE_FUNCTION => RegisterPrices::hurried(),
        _ => RegisterPrices::default(),
    };
    let (waves, mut shelf) = (waves(facts), Shelf::new(facts.sites.len() <= LARGE_FUNCTION));
    // A plan, the prices to try next if it is over budget, and whether it leaves much unused.
    let mut attempt = |prices: RegisterPrices| {
        let plan = plan_round(facts, &waves, settings, &prices, chooser, &mut shelf);
        let can_retreat = plan.groups.iter().flatten().any(Planned::is_optional);
        let forecast =
            (can_retreat || prices.are_set()).then(|| Forecast::new(facts, &plan, settings.costs, settings.restraint));
        let higher = forecast.as_ref().and_then(|forecast| prices.after(forecast));
        if higher.is_some() {
            chooser.retreat();
        }
        (Plan { prices, ..plan }, higher, forecast.is_some_and(|forecast| forecast.is_frugal()))
    };
    let mut too_low = None;
    let (mut best, mut frugal) = loop {
        match attempt(prices) {
            (over, Some(higher), _) => (too_low, prices) = (Some(over.prices), higher),
            (within, None, frugal) => break (within, frugal),
        }
    };
    // Similar merges give way at similar prices, so a step can overshoot by far.
    for _ in 0..MAX_BISECTIONS {
        let Some(middle) = too_low.as_ref().filter(|_| frugal).and_then(|low| low.halfway_to(&best.prices)) else {
            break;
        };
        match attempt(middle) {
            (over, Some(_), _) => too_low = Some(over.prices),
            (within, None, still) => (best, frugal) = (within, still),
        }
    }
    best
}

/// Plans a function once, at these register prices.
pub fn plan_at<'a>(
    facts: &'a Facts<'a>,
    settings: &Settings,
    prices: &RegisterPrices,
    chooser: &mut dyn Chooser,
) -> Plan<'a> {
    plan_round(facts, &waves(facts), settings, prices, chooser, &mut Shelf::new(false))
}

fn plan_round<'a>(
    facts: &'a Facts<'a>,
    waves: &[Wave<'a, 'a>],
    settings: &Settings,
    prices: &RegisterPrices,
    chooser: &mut dyn Chooser,
    shelf: &mut Shelf,
) -> Plan<'a> {
    let mut plan = Plan::default();
    for wave in waves {
        let parts = wave.partition(facts, &plan.schedule);
        shelf.fill_in_parallel((facts, &plan.schedule), wave, &parts, settings, chooser.explores());
        for sites in parts {
            let group = wave.group(facts, &plan.schedule, sites);
            let mut scope = Scope::new(facts, &plan.schedule, &group, settings.overfetch);
            let is_held = settings.restraint == Restraint::VectorOnly && group.source.form.family.is_scalar();
            if is_held || (scope.is_inert() && !chooser.explores()) {
                continue;
            }
            let first = group.sites[0].access.inst;
            let Explored { saturated, candidates } = shelf.take(&scope, settings, chooser.explores());
            let choice = Choice::new(&scope, &saturated, candidates, settings.costs, prices);
            let cover = debug_span!("cover", candidates = choice.candidates.len()).in_scope(|| chooser.choose(&choice));
            let (planned, candidates) = (choice.planned(&cover, &group.sites), choice.candidates);
            plan.runaway = plan.runaway.or(saturated.runaway.map(|rule| (rule, first)));
            plan.unproved_optima += usize::from(!cover.is_optimal);
            if saturated.bounds_refused && settings.count_held_back {
                scope.assume_relaxed_bounds = true;
                let Explored { saturated, candidates } = Explored::new(&scope, settings, false);
                let relaxed = Choice::new(&scope, &saturated, candidates, settings.costs, prices).cheapest();
                plan.held_back_by_bounds += cover.offers().len().saturating_sub(relaxed.offers().len());
            }
            shelf.put(&scope, Explored { saturated, candidates });
            if !planned.is_empty() {
                planned.iter().for_each(|planned| planned.record(facts, &mut plan.schedule));
                plan.groups.push(planned);
            }
        }
    }
    plan
}
