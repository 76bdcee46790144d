//! Following one function through the optimizer.
//!
//! A report describes the last round of the plain run. Mostly that is also the first, which is
//! therefore recorded as it goes. Otherwise the last is replayed at its register prices. So are
//! picks, which then change no more than their own groups and those that depend on them.

use super::Context;
use super::diff::Diff;
use super::graph::Graph;
use super::listing::Listing;
use super::model::{Function, Pressure, Registers};
use super::outsiders;
use super::recorder::{Attempt, Notes, Recorder};
use super::spool::{Batch, Spool};
use crate::analysis::Facts;
use crate::extract::{Choice, Chooser, Cover, Forecast, Plan, Settings, plan, plan_at};
use crate::isa::Code;
use crate::mir::{Edit, InstId};
use crate::optimize::{Counts, Rewritten, Watcher, optimize_function};

/// The most samples of a pressure curve.
const SAMPLES: usize = 100;

/// Optimizes one function and reports on it.
pub fn observe(code: &Code, context: Context) -> (Rewritten, Function, Vec<Attempt>) {
    let listing = Listing { function: code.function, lines: context.lines };
    let mut observer = Observer { context, listing, report: Function::default(), notes: Notes::default() };
    let rewritten = optimize_function(code, context.options, &mut observer);

    let (Observer { mut report, notes, .. }, outcome) = (observer, &rewritten.outcome);
    report.name.clone_from(&outcome.name);
    (report.line, report.cpu) = (context.lines.number(code.function.name_span.start), code.target.cpu.name.into());
    (report.accesses_before, report.accesses_after) = (total(outcome.before), total(outcome.after));
    report.warnings = outcome.warnings.iter().map(ToString::to_string).collect();
    if report.pressure.is_none() {
        let reason = if code.function.is_ssa { "is marked as not to be optimized" } else { "is not in SSA form" };
        report.warnings.push(format!("the function {reason}, so it is left alone"));
    }
    report.groups = context.spool.list(in_text_order(notes.groups));
    report.graphs = context.spool.list(in_text_order(notes.graphs));
    report.near_misses = notes.near_misses;
    if outcome.unproved {
        report.undo_choices(context.spool);
    }
    (rewritten, report, notes.attempts)
}

fn in_text_order(mut groups: Vec<(InstId, Batch)>) -> Vec<Batch> {
    groups.sort_by_key(|&(first_access, _)| first_access);
    groups.into_iter().map(|(_, batch)| batch).collect()
}

struct Observer<'o> {
    context: Context<'o>,
    listing: Listing<'o>,
    report: Function,
    notes: Notes,
}

impl Watcher for Observer<'_> {
    fn plan<'a>(&mut self, facts: &'a Facts<'a>, settings: &Settings) -> Plan<'a> {
        // Estimating takes memory for a while, which the plan can use afterwards.
        facts.pressure();
        let recorder = || Recorder::new(self.context, self.listing, facts);
        let mut first_round = FirstRound(self.context.request.picks.is_empty().then(recorder));
        let plain = plan(facts, settings, &mut first_round);
        let (plan, recorder) = match first_round.0 {
            Some(recorder) => (plain, recorder),
            None => {
                let prices = { plain }.prices;
                let mut recorder = recorder();
                (plan_at(facts, settings, &prices, &mut recorder), recorder)
            }
        };
        self.notes = recorder.into_notes();
        self.report.pressure = Some(pressure(facts, settings, &plan));
        self.report.excluded = self.context.spool.store(outsiders::excluded(self.listing, facts));
        plan
    }

    fn see(&mut self, edits: &[Edit]) {
        if self.context.request.groups {
            let authors = std::mem::take(&mut self.notes.authors);
            self.report.diff = Diff::of(self.listing, edits, authors, self.context.spool);
        }
    }
}

/// Chooses as a plain run does, and records that until a second round is needed.
struct FirstRound<'o>(Option<Recorder<'o>>);

impl Chooser for FirstRound<'_> {
    fn explores(&self) -> bool {
        self.0.is_some()
    }

    fn choose(&mut self, choice: &Choice) -> Cover {
        self.0.as_mut().map_or_else(|| choice.cheapest(), |recorder| recorder.choose(choice))
    }

    fn retreat(&mut self) {
        self.0 = None;
    }
}

pub fn total(counts: Counts) -> usize {
    counts.scalar + counts.image + counts.vector + counts.lds
}

impl Function {
    /// The validator has dropped the plan.
    fn undo_choices(&mut self, spool: &Spool) {
        self.groups = spool.store(self.groups.iter().map(|mut group| {
            group.alternatives.iter_mut().for_each(|alternative| alternative.chosen = alternative.unmerged);
            group
        }));
        self.graphs = spool.store(self.graphs.iter().map(Graph::with_input_chosen));
        self.diff = Diff::default();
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
