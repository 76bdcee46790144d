//! Watching, and overruling, the choices for one function.
//!
//! The function is first planned as in any run. Its last round is then replayed at the same
//! register prices, so a report describes the plain run's output, and a pick changes no more
//! than its own group and those that depend on it.

use super::alternative::{Drafted, describe};
use super::graph::Graph;
use super::ids::{GroupIds, UNMERGED, plan_id};
use super::listing::Listing;
use super::model::{Function, Group, Pressure, Registers, Role};
use super::plans::runners_up;
use super::{MAX_TOP, Request, diff, misses, outsiders};
use crate::analysis::{self, Facts};
use crate::diagnostic::Lines;
use crate::egraph::RuleSet;
use crate::emit::Drafter;
use crate::extract::{Choice, Chooser, Cover, Forecast, Plan, Settings, plan_at};
use crate::isa::Code;
use crate::mir::Edit;
use crate::optimize::{Counts, Rewritten, optimize_function};
use crate::options::Options;

/// The most samples of a pressure curve.
const SAMPLES: usize = 100;

/// Optimizes one function and reports on it. Output lines are counted as if no other function changed.
pub fn observe(code: &Code, lines: &Lines, options: &Options, request: &Request) -> (Rewritten, Function) {
    let listing = Listing { function: code.function, lines };
    let (drafter, ids, groups, authors) = Default::default();
    let mut observer = Observer { listing, rules: &options.rules, request, drafter, ids, groups, authors };
    let mut report = Function::default();
    let mut flag_misses = Vec::new();
    let rewritten = optimize_function(code, options, |facts, settings, plain| {
        let prices = { plain }.prices;
        let plan = plan_at(facts, settings, &prices, &mut observer);
        report.pressure = Some(pressure(facts, settings, &plan));
        report.excluded = outsiders::excluded(listing, facts);
        flag_misses = outsiders::flag_misses(listing, facts);
        plan
    });

    let outcome = &rewritten.outcome;
    report.name.clone_from(&outcome.name);
    (report.line, report.cpu) = (lines.number(code.function.name_span.start), code.target.cpu.name);
    (report.accesses_before, report.accesses_after) = (total(outcome.before), total(outcome.after));
    report.warnings = outcome.warnings.iter().map(ToString::to_string).collect();
    if report.pressure.is_none() {
        let reason = if code.function.is_ssa { "is marked as not to be optimized" } else { "is not in SSA form" };
        report.warnings.push(format!("the function {reason}, so it is left alone"));
    }
    let (groups, authors) = observer.into_text_order();
    report.groups = groups;
    report.diff = diff::changed_lines(listing, &outcome.edits, &authors, &report.groups);
    report.file_misses(flag_misses);
    if outcome.unproved {
        report.undo_choices();
    }
    (rewritten, report)
}

pub fn total(counts: Counts) -> usize {
    counts.scalar + counts.image + counts.vector + counts.lds
}

impl Function {
    /// Gives each miss to the group of its access.
    fn file_misses(&mut self, misses: Vec<super::model::NearMiss>) {
        let group_at = diff::groups_by_line(&self.groups, |role| role != Role::Address);
        for miss in misses {
            group_at.get(&miss.line).into_iter().for_each(|&index| self.groups[index].near_misses.push(miss.clone()));
        }
        self.groups.iter_mut().for_each(|group| group.near_misses.sort_by_key(|miss| (miss.line, miss.partner)));
    }

    /// The validator has dropped the plan.
    fn undo_choices(&mut self) {
        let alternatives = self.groups.iter_mut().flat_map(|group| &mut group.alternatives);
        alternatives.for_each(|alternative| alternative.chosen = alternative.unmerged);
        for file in self.pressure.iter_mut().flat_map(|pressure| [&mut pressure.sgprs, &mut pressure.vgprs]) {
            file.after.clone_from(&file.before);
        }
    }
}

fn pressure(facts: &Facts, settings: &Settings, plan: &Plan) -> Pressure {
    let (input, forecast) = (facts.pressure(), Forecast::new(facts, plan, settings.costs, settings.restraint));
    let peaks = |live: &[i32]| {
        let stretches = live.chunks(live.len().div_ceil(SAMPLES).max(1));
        stretches.filter_map(|stretch| stretch.iter().copied().max()).collect()
    };
    let [sgprs, vgprs] = [0, 1].map(|file| Registers {
        limit: input.limit[file],
        before: peaks(&input.live[file]),
        after: peaks(&forecast.live[file]),
    });
    Pressure { waves: input.waves, sgprs, vgprs }
}

struct Observer<'o> {
    listing: Listing<'o>,
    rules: &'o RuleSet,
    request: &'o Request,
    drafter: Drafter,
    ids: GroupIds,
    /// In the order of deciding.
    groups: Vec<Group>,
    /// The group behind each insertion and removal, in the order of the edits.
    authors: Vec<usize>,
}

impl Chooser for Observer<'_> {
    fn explores(&self) -> bool {
        true
    }

    fn choose(&mut self, choice: &Choice) -> Cover {
        let (group, id) = (choice.scope.group, self.ids.next(choice.scope));
        let (plans, chosen) = self.plans(choice, &id);
        let role = match group.role {
            analysis::Role::Load => Role::Load,
            analysis::Role::Store => Role::Store,
            analysis::Role::Address if plans.len() == 1 => return chosen,
            analysis::Role::Address => Role::Address,
        };
        let mut alternatives = Vec::new();
        // The chosen plan comes last, so that all are drafted on the same state.
        let (last, others): (Vec<_>, Vec<_>) = plans.iter().partition(|(_, cover)| *cover == chosen);
        for (plan, cover) in others.into_iter().chain(last) {
            let (planned, is_chosen) = (choice.planned(cover, &group.sites), *cover == chosen);
            let Some(emitted) = self.drafter.draft(choice.scope.facts, &planned, is_chosen) else { continue };
            let own_edits = emitted.edits.iter().filter(|edit| is_chosen && !matches!(edit, Edit::Replace(..)));
            self.authors.extend(own_edits.map(|_| self.groups.len()));
            let drafted = Drafted { id: format!("{id}-{plan}"), cover, planned: &planned, emitted };
            alternatives.push(describe(self.listing, self.rules, choice, drafted, is_chosen));
        }
        alternatives.sort_by_key(|alternative| (alternative.cost.total, !alternative.chosen));
        self.groups.push(Group {
            id,
            role,
            family: group.source.form.family.name(),
            instructions: group.sites.iter().map(|site| self.listing.instruction(site.access.inst)).collect(),
            alternatives,
            near_misses: misses::near_misses(self.listing, self.rules, choice, &chosen),
            graph: if self.request.egraphs { Graph::of(self.listing, choice, &chosen) } else { Graph::default() },
        });
        chosen
    }
}

impl Observer<'_> {
    /// The plans to list with their ids, and the one to use.
    fn plans(&self, choice: &Choice, group_id: &str) -> (Vec<(String, Cover)>, Cover) {
        // A plain run does not look at such a group.
        if choice.scope.is_inert() {
            return (vec![(UNMERGED.into(), choice.unchanged())], choice.unchanged());
        }
        let best = choice.cheapest();
        let mut ranked =
            std::iter::once((plan_id(choice, &best), best.clone())).chain(runners_up(choice, &best)).take(MAX_TOP);
        let mut plans: Vec<_> = ranked.by_ref().take(self.request.top.max(1)).collect();
        if plans.iter().all(|(id, _)| id != UNMERGED) {
            plans.push((UNMERGED.into(), choice.unchanged()));
        }
        let picked = self.request.picks.iter().find(|pick| pick.group == group_id).and_then(|pick| {
            if plans.iter().all(|(id, _)| *id != pick.plan) {
                plans.extend(ranked.find(|(id, _)| *id == pick.plan));
            }
            plans.iter().position(|(id, _)| *id == pick.plan)
        });
        let chosen = plans[picked.unwrap_or(0)].1.clone();
        (plans, chosen)
    }

    /// The groups by first line, and the authors of the edits as indices into that list.
    fn into_text_order(self) -> (Vec<Group>, Vec<usize>) {
        let mut groups: Vec<(usize, Group)> = self.groups.into_iter().enumerate().collect();
        groups.sort_by_key(|(_, group)| group.instructions[0].line);
        let mut positions = vec![0; groups.len()];
        groups.iter().enumerate().for_each(|(position, &(decided, _))| positions[decided] = position);
        let authors = self.authors.into_iter().map(|decided| positions[decided]).collect();
        (groups.into_iter().map(|(_, group)| group).collect(), authors)
    }
}
