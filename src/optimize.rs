//! The whole job: MIR text in, MIR text out.

use rayon::prelude::*;
use tracing::info_span;

use crate::analysis::Facts;
use crate::check::check_function;
use crate::diagnostic::{Diagnostic, Span};
use crate::egraph::{MAX_ITERATIONS, MAX_NODES_PER_PIECE};
use crate::emit::{NewAccess, emit};
use crate::extract::{Cheapest, Plan, Planned, Restraint, Settings, plan};
use crate::isa::Code;
use crate::mir::{Edit, Function, InstId, Module, apply_edits};
use crate::options::Options;

/// The result of [`optimize`].
#[derive(Clone, Debug)]
pub struct Optimized {
    /// The new MIR.
    pub text: String,
    /// What happened to each function, in file order.
    pub functions: Vec<Outcome>,
}

/// What happened to one function.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Its name.
    pub name: String,
    /// Its memory instructions before.
    pub before: Counts,
    /// Its memory instructions after.
    pub after: Counts,
    /// The changes. Instructions are numbered in text order, those inside bundles included.
    pub edits: Vec<Edit>,
    /// The new accesses.
    pub merges: Vec<Merge>,
    /// How many merges `--relaxed-bounds` would add, if [`Options::count_held_back`] is set.
    pub held_back_by_bounds: usize,
    /// Whether the validator did not prove the changes, so that they were dropped.
    pub unproved: bool,
    /// What was left alone, and why.
    pub warnings: Vec<Diagnostic>,
}

/// One new access and what it replaces.
#[derive(Clone, Debug)]
pub struct Merge {
    /// The input instructions that it serves, in text order.
    pub replaces: Vec<InstId>,
    /// Its opcode.
    pub opcode: String,
    /// The rules that led to it.
    pub rules: Vec<String>,
}

/// Numbers of memory instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Scalar loads.
    pub scalar: usize,
    /// Image instructions.
    pub image: usize,
    /// Buffer, global, flat and scratch instructions.
    pub vector: usize,
    /// LDS and GDS instructions.
    pub lds: usize,
}

impl Counts {
    /// The memory instructions of `function`.
    pub fn of(function: &Function) -> Self {
        let mut counts = Self::default();
        for opcode in function.inst_ids().map(|inst| function.opcode(inst)).filter(|opcode| !opcode.starts_with('V')) {
            let mut words = opcode.split('_');
            match (words.next(), words.next()) {
                (Some("S"), Some("LOAD" | "BUFFER")) => counts.scalar += 1,
                (Some("IMAGE"), _) => counts.image += 1,
                (Some("BUFFER" | "TBUFFER" | "GLOBAL" | "FLAT" | "SCRATCH"), _) => counts.vector += 1,
                (Some("DS"), _) => counts.lds += 1,
                _ => {}
            }
        }
        counts
    }
}

/// Below this many bytes, starting threads takes longer than they save.
const PARALLEL_FROM: usize = 128 << 10;
/// The bytes of a function from which the memory of its planning is worth giving back.
const TRIM_FROM: usize = 2 << 20;

/// Merges the memory instructions of every function in `text`.
///
/// The result does not depend on the number of threads. The error is the first in the file.
pub fn optimize(text: &str, options: &Options) -> Result<Optimized, Diagnostic> {
    optimize_each(text, options, |code| (optimize_function(code, options, &mut Unwatched), ()))
        .map(|(optimized, _)| optimized)
}

/// Runs `work` on each function, in parallel, and puts the file together again. Also returns
/// whatever else `work` gives for each.
pub(crate) fn optimize_each<T: Send>(
    text: &str,
    options: &Options,
    work: impl Fn(&Code) -> (Rewritten, T) + Sync,
) -> Result<(Optimized, Vec<T>), Diagnostic> {
    let module = info_span!("split").in_scope(|| Module::parse(text))?;
    let one = |index| {
        let function = info_span!("read", function = index).in_scope(|| module.function(index))?;
        Ok(work(&Code::new(&function, &module.ir, &options.target)?))
    };
    let indices = 0..module.documents.len();
    let results: Vec<Result<_, Diagnostic>> = if text.len() < PARALLEL_FROM || indices.len() < 2 {
        indices.map(one).collect()
    } else {
        indices.into_par_iter().with_max_len(1).map(one).collect()
    };

    let mut optimized = Optimized { text: String::with_capacity(text.len() + text.len() / 8), functions: Vec::new() };
    let (mut extras, mut copied) = (Vec::new(), 0);
    for (result, document) in results.into_iter().zip(&module.documents) {
        let (Rewritten { outcome, document: new }, extra) = result?;
        if let Some(new) = new {
            optimized.text.extend([&text[copied..document.start as usize], &new]);
            copied = document.end as usize;
        }
        optimized.functions.push(outcome);
        extras.push(extra);
    }
    optimized.text.push_str(&text[copied..]);
    Ok((optimized, extras))
}

/// One function after the optimizer.
pub(crate) struct Rewritten {
    pub outcome: Outcome,
    /// Its new document, if it changed.
    pub document: Option<String>,
}

/// Follows a function through the stages, for a report or a trial.
pub(crate) trait Watcher {
    /// How far the function of this name is held back.
    fn restraint(&self, name: &str, options: &Options) -> Restraint {
        options.restraints.get(name).copied().unwrap_or_default()
    }

    /// Plans the function, unless that is skipped.
    fn plan<'a>(&mut self, facts: &'a Facts<'a>, settings: &Settings) -> Plan<'a> {
        plan(facts, settings, &mut Cheapest)
    }

    /// Sees the edits, if there are any, before they are validated.
    fn see(&mut self, _edits: &[Edit]) {}
}

struct Unwatched;

impl Watcher for Unwatched {}

/// Takes one function through every stage.
pub(crate) fn optimize_function(code: &Code, options: &Options, watcher: &mut dyn Watcher) -> Rewritten {
    let function = code.function;
    let _span = info_span!("function", name = %function.name).entered();
    let before = Counts::of(function);
    let mut outcome = Outcome { name: function.name.to_string(), before, after: before, ..Outcome::default() };
    let restraint = watcher.restraint(&outcome.name, options);
    if function.is_ssa && restraint != Restraint::Untouched && !code.ir_function.is_some_and(|ir| ir.is_optnone()) {
        let settings = Settings {
            rules: &options.rules,
            costs: options.costs.table(code.target.generation()),
            overfetch: !options.no_overfetch,
            count_held_back: options.count_held_back,
            restraint,
        };
        find_edits(code, &settings, !options.omit_changes, watcher, &mut outcome);
    }
    if outcome.edits.is_empty() {
        return Rewritten { outcome, document: None };
    }
    watcher.see(&outcome.edits);
    let document = apply_edits(function, &outcome.edits);
    if options.omit_changes {
        outcome.edits = Vec::new();
    }
    if document.len() > TRIM_FROM {
        release_free_memory();
    }
    match info_span!("check").in_scope(|| validate(code, &document, options)) {
        Ok(after) => Rewritten { outcome: Outcome { after, ..outcome }, document: Some(document) },
        Err(reason) => {
            outcome.give_up(function, &reason);
            Rewritten { outcome, document: None }
        }
    }
}

fn find_edits(code: &Code, settings: &Settings, list_merges: bool, watcher: &mut dyn Watcher, outcome: &mut Outcome) {
    let facts = info_span!("analyse").in_scope(|| Facts::new(*code));
    let plan = info_span!("saturate and extract").in_scope(|| watcher.plan(&facts, settings));
    let rule_name = |index: usize| settings.rules.rules()[index].name.clone();
    outcome.warnings.clone_from(&facts.warnings);
    outcome.held_back_by_bounds = plan.held_back_by_bounds;
    outcome.warnings.extend(plan.runaway.map(|(rule, inst)| {
        let bound = format!("{MAX_ITERATIONS} rounds or {MAX_NODES_PER_PIECE} e-nodes an access");
        let message = format!(
            "the rule `{}` was still adding e-nodes at the bound of {bound}, so merges may be missed",
            rule_name(rule)
        );
        Diagnostic::warning(code.function.inst(inst).opcode, message)
    }));
    if plan.unproved_optima > 0 {
        tracing::info!(groups = plan.unproved_optima, "the search width was reached, so a cheaper cover may exist");
    }
    let mut merges = Vec::new();
    let list = |planned: &Planned, access: NewAccess| {
        if list_merges {
            let mut replaces: Vec<InstId> = planned.served.iter().map(|served| served.site.access.inst).collect();
            replaces.dedup();
            let rules = planned.rules.iter().map(|&rule| rule_name(rule)).collect();
            merges.push(Merge { replaces, opcode: access.opcode, rules });
        }
    };
    match info_span!("emit").in_scope(|| emit(&facts, plan, list)) {
        Some(edits) => (outcome.merges, outcome.edits) = (merges, edits),
        None => outcome.give_up(code.function, "a rule led to an instruction that does not exist"),
    }
}

/// glibc keeps what planning has freed, in holes that are too small for the validator's tables.
fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the call has no preconditions")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Reads the new text back and proves it equivalent. Returns its counts.
fn validate(before: &Code, document: &str, options: &Options) -> Result<Counts, String> {
    let after = Function::parse(document, Span::new(0, document.len())).map_err(|error| error.message)?;
    if !options.no_check
        && let Some(finding) = check_function(before, &Code { function: &after, ..*before }).finding()
    {
        return Err(finding.to_string());
    }
    Ok(Counts::of(&after))
}

impl Outcome {
    fn give_up(&mut self, function: &Function, reason: &str) {
        let message = format!("`{}` is left as it was, because its merges were not proved: {reason}", self.name);
        self.warnings.push(Diagnostic::warning(function.name_span, message));
        (self.unproved, self.edits, self.merges) = (true, Vec::new(), Vec::new());
    }
}
