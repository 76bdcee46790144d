//! Deciding a whole function, group by group.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Choice, CostTable, Cover, Forecast, RegisterPrices, Restraint};
use crate::analysis::{Addressing, Atom, Facts, Piece, Role, Schedule, Scope, Site, waves};
use crate::egraph::{Node, RuleSet, Unit, saturate};
use crate::isa::{Family, Form, Lanes};
use crate::mir::{InstId, MemFlags, Point};

/// What extraction works with.
#[derive(Clone, Copy, Debug)]
pub struct Settings<'o> {
    /// The rules.
    pub rules: &'o RuleSet,
    /// The costs of the function's generation.
    pub costs: &'o CostTable,
    /// Whether bytes may be read that the input does not read.
    pub overfetch: bool,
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
}

/// Takes the cheapest cover.
#[derive(Clone, Copy, Debug)]
pub struct Cheapest;

impl Chooser for Cheapest {}

/// A piece of an input access, and where it now comes from.
#[derive(Clone, Copy, Debug)]
pub struct Served<'a> {
    /// The access.
    pub site: &'a Site<'a>,
    /// The piece.
    pub piece: Piece,
    /// The lanes that it takes from the new instruction.
    pub taken: Lanes,
}

/// A new instruction.
#[derive(Clone, Debug)]
pub struct Planned<'a> {
    /// Whether it reads, writes, or computes a base.
    pub role: Role,
    /// Its opcode less the width.
    pub form: Form<'a>,
    /// The unit that runs it.
    pub unit: Unit,
    /// What it touches, counted from the source's base.
    pub lanes: Lanes,
    /// Where it stands.
    pub place: Point,
    /// The known alignment of its first byte.
    pub align: u32,
    /// Whether all its bytes can be read on any path.
    pub is_dereferenceable: bool,
    /// Its address operands.
    pub addressing: Rc<Addressing>,
    /// The access that those are taken from.
    pub template: &'a Site<'a>,
    /// What it serves, in text order.
    pub served: Vec<Served<'a>>,
    /// The rules that led to it, by their indices in the set.
    pub rules: SmallVec<[usize; 4]>,
    is_local: bool,
}

impl Planned<'_> {
    /// Whether a register price could talk the extractor out of it.
    pub(super) fn is_optional(&self) -> bool {
        self.role == Role::Load
            && !(self.is_local && self.served.iter().all(|served| served.site.here.block == self.place.block))
    }
}

/// The changes to one function.
#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// The new instructions of each group that changes, in the order of deciding. They are
    /// numbered in that order in [`Atom::Fetched`].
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
    let mut prices =
        if settings.restraint >= Restraint::Local { RegisterPrices::prohibitive() } else { RegisterPrices::default() };
    loop {
        let plan = plan_at(facts, settings, &prices, chooser);
        if tracing::enabled!(tracing::Level::DEBUG) {
            let (pressure, forecast) =
                (facts.pressure(), Forecast::new(facts, &plan, settings.costs, settings.restraint));
            let [sgprs, vgprs] = forecast.live.each_ref().map(|live| live.iter().max().copied());
            tracing::debug!(sgprs, vgprs, waves = pressure.waves, budget = ?forecast.budget, "forecast");
        }
        let can_retreat = plan.groups.iter().flatten().any(Planned::is_optional);
        match can_retreat
            .then(|| prices.after(&Forecast::new(facts, &plan, settings.costs, settings.restraint)))
            .flatten()
        {
            Some(higher) => prices = higher,
            None => return Plan { prices, ..plan },
        }
    }
}

/// Plans a function once, at these register prices.
pub fn plan_at<'a>(
    facts: &'a Facts<'a>,
    settings: &Settings,
    prices: &RegisterPrices,
    chooser: &mut dyn Chooser,
) -> Plan<'a> {
    let mut plan = Plan::default();
    for wave in waves(facts) {
        for (source, sites) in wave.partition(facts, &plan.schedule) {
            let group = wave.group(facts, source, sites);
            let mut scope = Scope::new(facts, &plan.schedule, &group, settings.overfetch);
            if scope.is_inert() && !chooser.explores() {
                continue;
            }
            let saturated = tracing::debug_span!("saturate", accesses = group.sites.len())
                .in_scope(|| saturate(&scope, settings.rules, chooser.explores()));
            let choice = Choice::new(&scope, &saturated, settings.costs, prices);
            let cover = tracing::debug_span!("cover", candidates = choice.candidates.len())
                .in_scope(|| chooser.choose(&choice));
            let planned = choice.planned(&cover, &group.sites);
            plan.runaway = plan.runaway.or(saturated.runaway.map(|rule| (rule, group.sites[0].access.inst)));
            plan.unproved_optima += usize::from(!cover.is_optimal);
            if saturated.bounds_refused {
                scope.assume_relaxed_bounds = true;
                let relaxed = saturate(&scope, settings.rules, false);
                let relaxed = Choice::new(&scope, &relaxed, settings.costs, prices).cheapest();
                plan.held_back_by_bounds += instructions(&cover).len().saturating_sub(instructions(&relaxed).len());
            }
            if !planned.is_empty() {
                planned.iter().for_each(|planned| planned.record(facts, &mut plan.schedule));
                plan.groups.push(planned);
            }
        }
    }
    plan
}

/// The candidates that a cover uses, in the order of their first pieces.
fn instructions(cover: &Cover) -> indexmap::IndexSet<usize, rustc_hash::FxBuildHasher> {
    cover.assignment.iter().copied().collect()
}

impl<'s, 'a> Choice<'_, 's, 'a> {
    /// The new instructions of a cover. `sites` are the group's, borrowed for as long as the plan lives.
    pub fn planned<'p>(&self, cover: &Cover, sites: &[&'p Site<'p>]) -> Vec<Planned<'p>> {
        let (scope, group) = (self.scope, self.scope.group);
        let planned = |index: usize| {
            let instruction = self.candidates[index].instruction.as_ref()?;
            let serves = || self.candidates[index].serves.iter().filter(|serve| cover.assignment[serve.piece] == index);
            let mut served: Vec<Served> = serves()
                .map(|serve| Served {
                    site: sites[group.pieces[serve.piece].site],
                    piece: group.pieces[serve.piece],
                    taken: serve.taken,
                })
                .collect();
            served.sort_by_key(|served| served.site.here);
            // A uniform vector load first became a scalar `load`, by a rule of its own.
            let through = serves()
                .flat_map(|serve| &self.saturated.graph[self.saturated.roots[serve.piece]].nodes)
                .filter(|node| matches!(node, Node::Load(_)));
            let mut rules: SmallVec<[usize; 4]> = serves()
                .filter_map(|serve| serve.rule)
                .chain(through.filter_map(|node| self.saturated.origin(node)))
                .collect();
            rules.sort_unstable();
            rules.dedup();
            let template = sites[instruction.addressing.template];
            let in_kernarg = scope
                .kernarg_bytes()
                .is_some_and(|bytes| instruction.lanes.start() >= 0 && instruction.lanes.end() <= bytes);
            Some(Planned {
                role: group.role,
                form: if template.is_uniform { Form::SCALAR } else { template.access.form },
                unit: instruction.unit,
                lanes: instruction.lanes,
                place: instruction.place,
                align: scope.alignment(instruction.lanes.start(), instruction.place),
                is_dereferenceable: in_kernarg,
                addressing: instruction.addressing.clone(),
                template,
                served,
                rules,
                is_local: instruction.is_local,
            })
        };
        instructions(cover).into_iter().filter_map(planned).collect()
    }
}

impl Planned<'_> {
    /// Tells later groups what it has moved.
    pub fn record(&self, facts: &Facts, schedule: &mut Schedule) {
        let function = facts.function();
        let number = schedule.add_access(self.place);
        let packing = self.form.packing(&facts.code.target);
        for Served { site, piece, taken } in self.served.iter().filter(|_| self.role != Role::Address) {
            let orders_stores = self.place != site.here && !site.memory_flags(function).has(MemFlags::INVARIANT);
            schedule.move_access(site.access.inst, self.place, orders_stores);
            let Some(result) = site.result(function) else { continue };
            if !facts.cfg.point_dominates(self.place, schedule.delayed(result).unwrap_or(site.here)) {
                schedule.delay(result, self.place);
            }
            let is_plain_copy = matches!(taken, Lanes::Bytes { .. })
                && packing.bits(taken.count()) >= 32
                && self.form.family != Family::Generic;
            let first = self.lanes.rank(taken.start()).unwrap_or(0) / packing.lanes_per_register;
            for offset in (0..packing.registers(*taken)).filter(|_| is_plain_copy) {
                schedule.supply(result, (piece.register + offset) as u8, Atom::Fetched(number, (first + offset) as u8));
            }
        }
    }
}
