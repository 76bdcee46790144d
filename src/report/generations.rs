//! The choices of all generations side by side, for `egmerge explain --gfx all`.
//!
//! The text is read as it stands on each generation. It is not selected anew, so a generation
//! that lacks one of its accesses has no column of choices, and scalar offsets count dwords on
//! GFX6 and GFX7.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::listing::Listing;
use super::observe::total;
use super::spool::{Spool, Stored};
use super::terminal::Printable;
use super::{Context, Request};
use crate::analysis::{Facts, Role, Site};
use crate::diagnostic::{Diagnostic, Lines};
use crate::extract::{Cheapest, Plan, Planned, Settings, plan};
use crate::isa::{Access, Code, defect};
use crate::mir::{self, InstId, Module};
use crate::optimize::{Watcher, optimize_function};
use crate::options::Options;
use crate::target::{Cpu, TargetRequest};

const GENERATIONS: RangeInclusive<u8> = 6..=12;
const KEPT: &str = "kept";
const MISSING: &str = "n/a";

/// What one generation does to a function.
struct Choices {
    /// What becomes of each access, by its number.
    fates: Stored<(u32, String)>,
    /// The number of memory instructions before and after.
    total: String,
    warnings: Vec<Diagnostic>,
}

/// One generation's choices, or the reason why it has none.
struct Column {
    cpu: &'static str,
    choices: Result<Choices, String>,
}

/// A table for each selected function: one row per access, one column per generation.
#[derive(Debug)]
pub struct Comparison {
    tables: Vec<Stored<String>>,
    spool: Spool,
}

impl Comparison {
    /// Optimizes `text` for every generation.
    pub fn of(text: &str, options: &Options, request: &Request) -> Result<Self, Diagnostic> {
        let (module, lines, spool) = (Module::parse(text)?, Lines::new(text), Spool::default());
        let context = Context { lines: &lines, options, request, spool: &spool };
        let one = |index| {
            let function = module.function(index)?;
            let table = request.selects(&function, &lines).then(|| {
                let columns =
                    GENERATIONS.map(|generation| column(&code_on(generation, &function, &module, options)?, context));
                let columns = columns.collect::<Result<Vec<Column>, Diagnostic>>()?;
                Ok(spool.store(table(Listing { function: &function, lines: &lines }, &columns)))
            });
            Ok((function.name.to_string(), table.transpose()?))
        };
        let results: Vec<Result<_, Diagnostic>> = (0..module.documents.len()).into_par_iter().map(one).collect();
        let (names, tables): (Vec<String>, Vec<_>) = results.into_iter().collect::<Result<_, _>>()?;
        let tables: Vec<Stored<String>> = tables.into_iter().flatten().collect();
        request.check_selection(tables.len(), names.iter().map(String::as_str))?;
        spool.diagnose()?;
        Ok(Self { tables, spool })
    }

    /// Writes the tables.
    pub fn write_text(&self, out: impl Write) -> io::Result<()> {
        let mut out = Printable(out);
        self.tables.iter().flat_map(Stored::iter).try_for_each(|line| writeln!(out, "{line}"))?;
        self.spool.status()
    }
}

fn column(code: &Code, context: Context) -> Result<Column, Diagnostic> {
    let missing = missing_access(code, context.lines, context.request.line);
    let choices = missing.map_or_else(|| Ok(choices(code, context)), Err);
    match (context.request.line, &choices) {
        (Some(line), Ok(choices)) if choices.fates.is_empty() && context.spool.status().is_ok() => {
            Err(Diagnostic::error(None, format!("line {line} holds no access that egmerge can merge")))
        }
        _ => Ok(Column { cpu: code.target.cpu.name, choices }),
    }
}

/// `function` on its own CPU or that of the flags, if one is of this generation, and else on the default.
fn code_on<'a>(
    generation: u8,
    function: &'a mir::Function<'a>,
    module: &'a Module<'a>,
    options: &Options,
) -> Result<Code<'a>, Diagnostic> {
    let ir_function = module.ir.function(&function.name);
    let attribute = |key| ir_function?.attribute(key);
    let is_of_generation = |name: &&str| Cpu::named(name).is_some_and(|cpu| cpu.generation == generation);
    let cpu = options.target.cpu.as_deref().filter(is_of_generation).map(String::from);
    let request = TargetRequest { gfx: Some(generation), cpu, ..options.target.clone() };
    let target = request.resolve(attribute("target-cpu").filter(is_of_generation), attribute("target-features"));
    let target = target.map_err(|error| Diagnostic::error(function.name_span, error.to_string()))?;
    Ok(Code { function, ir: &module.ir, ir_function, target })
}

/// The first access that the target cannot run, if any. With `line`, only the access there counts.
fn missing_access(code: &Code, lines: &Lines, line: Option<usize>) -> Option<String> {
    let listing = Listing { function: code.function, lines };
    code.function.inst_ids().filter(|&inst| line.is_none_or(|line| line == listing.line(inst))).find_map(|inst| {
        let reason = defect(code, &Access::decode(code, inst)?.ok()?)?;
        Some(format!("line {}: {reason}", listing.line(inst)))
    })
}

/// Notes what serves each access. With a line, only accesses of that line's source are kept.
struct Suppliers<'c> {
    context: Context<'c>,
    fates: Stored<(u32, String)>,
}

impl Watcher for Suppliers<'_> {
    fn plan<'a>(&mut self, facts: &'a Facts<'a>, settings: &Settings) -> Plan<'a> {
        let (Context { lines, request, spool, .. }, code) = (self.context, &facts.code);
        let (listing, plan) = (Listing { function: code.function, lines }, plan(facts, settings, &mut Cheapest));
        let asked = facts.sites.iter().find(|site| Some(listing.line(site.access.inst)) == request.line);
        let is_shown = |site: &&Site| request.line.is_none() || asked.is_some_and(|asked| asked.source == site.source);
        let mut suppliers: Vec<(InstId, &Planned)> = Vec::new();
        for planned in plan.groups.iter().flatten() {
            suppliers.extend(planned.served.iter().map(|served| (served.site.access.inst, planned)));
        }
        suppliers.sort_by_key(|&(inst, _)| inst);
        let fate = |site: &Site| {
            let inst = site.access.inst;
            let own = suppliers[suppliers.partition_point(|&(other, _)| other < inst)..].iter();
            let names = own.take_while(|&&(other, _)| other == inst).map(|(_, planned)| match planned.role {
                Role::Address => "rebased".into(),
                _ => planned.lanes.to_string(),
            });
            let missing = defect(code, &site.access).map(|_| MISSING.into());
            let names = Vec::from_iter(missing.into_iter().chain(names).collect::<IndexSet<String>>());
            (inst.0, if names.is_empty() { KEPT.into() } else { names.join(",") })
        };
        self.fates = spool.store(facts.sites.iter().filter(is_shown).map(fate));
        plan
    }
}

/// Optimizes the function as a plain run does.
fn choices(code: &Code, context: Context) -> Choices {
    let mut suppliers = Suppliers { context, fates: Stored::default() };
    let (outcome, mut fates) = (optimize_function(code, context.options, &mut suppliers).outcome, suppliers.fates);
    if outcome.unproved {
        fates = context.spool.store(fates.iter().map(|(inst, _)| (inst, KEPT.into())));
    }
    let total = format!("{} -> {}", total(outcome.before), total(outcome.after));
    Choices { fates, total, warnings: outcome.warnings }
}

/// The cells of a function's table, row by row.
fn rows(listing: Listing, columns: &[Column]) -> impl Iterator<Item = Vec<String>> {
    let choices = || columns.iter().map(|column| column.choices.as_ref().ok());
    let mut fates: Vec<_> =
        choices().map(|choices| choices.into_iter().flat_map(|choices| choices.fates.iter()).peekable()).collect();
    let accesses = std::iter::from_fn(move || {
        let inst = fates.iter_mut().filter_map(|column| Some(column.peek()?.0)).min()?;
        let label = format!("{:>5} {}", listing.line(InstId(inst)), listing.function.opcode(InstId(inst)));
        Some(row(&label, fates.iter_mut().map(|column| Some(column.next_if(|fate| fate.0 == inst)?.1))))
    });
    let cpus = row("", columns.iter().map(|column| Some(column.cpu.into())));
    let totals = row("in all", choices().map(|choices| Some(choices?.total.clone())));
    [cpus].into_iter().chain(accesses).chain([totals])
}

fn row(label: &str, cells: impl Iterator<Item = Option<String>>) -> Vec<String> {
    [label.into()].into_iter().chain(cells.map(|cell| cell.unwrap_or_else(|| MISSING.into()))).collect()
}

/// The lines of a function's table, with its title and notes.
fn table(listing: Listing, columns: &[Column]) -> impl Iterator<Item = String> {
    let (mut widths, mut has_scalar) = (vec![0; columns.len() + 1], false);
    for cells in rows(listing, columns) {
        widths.iter_mut().zip(&cells).for_each(|(width, cell)| *width = cell.len().max(*width));
        has_scalar |= cells[0].contains(" S_");
    }
    let aligned = rows(listing, columns).map(move |cells| {
        let padded: String = cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:<width$}  ")).collect();
        padded.trim_end().into()
    });
    let mut notes = Vec::new();
    for Column { cpu, choices } in columns {
        match choices {
            Ok(choices) => notes.extend(choices.warnings.iter().map(|warning| format!("warning on {cpu}: {warning}"))),
            Err(reason) => notes.push(format!("{MISSING}, {reason}")),
        }
    }
    if has_scalar && columns[..2].iter().any(|column| column.choices.is_ok()) {
        notes.push("scalar offsets count dwords on GFX6 and GFX7, and bytes from GFX8 on".into());
    }
    let name = &listing.function.name;
    let title = format!("function {name}: the bytes or channels of the instruction that serves each access");
    [title].into_iter().chain(aligned).chain(notes).chain([String::new()])
}
