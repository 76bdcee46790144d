//! The choices of all generations side by side, for `egmerge explain --gfx all`.
//!
//! The text is read as it stands on each generation. It is not selected anew, so a generation
//! that lacks one of its accesses has no column of choices, and scalar offsets count dwords on
//! GFX6 and GFX7.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::Request;
use super::listing::Listing;
use super::observe::total;
use super::terminal::printable;
use crate::analysis::Role;
use crate::diagnostic::{Diagnostic, Lines};
use crate::isa::{Access, Code, defect};
use crate::mir::{self, InstId, Module};
use crate::optimize::{Outcome, optimize_function};
use crate::options::Options;
use crate::target::{Cpu, TargetRequest};

const GENERATIONS: RangeInclusive<u8> = 6..=12;
const MISSING: &str = "n/a";

/// What one generation does to a function.
struct Choices {
    /// What becomes of each access.
    fates: BTreeMap<InstId, String>,
    outcome: Outcome,
}

/// One generation's choices, or the reason why it has none.
struct Column {
    cpu: &'static str,
    choices: Result<Choices, String>,
}

/// A table for each selected function: one row per access, one column per generation.
pub fn compare_generations(text: &str, options: &Options, request: &Request) -> Result<String, Diagnostic> {
    let (module, lines) = (Module::parse(text)?, Lines::new(text));
    let one = |index| {
        let function = module.function(index)?;
        let mut table = String::new();
        if request.selects(&function, &lines) {
            let column = |generation| {
                let code = code_on(generation, &function, &module, options)?;
                let missing = missing_access(&code, &lines, request.line);
                let choices = missing.map_or_else(|| Ok(choices(&code, &lines, options, request.line)), Err);
                match (request.line, &choices) {
                    (Some(line), Ok(choices)) if choices.fates.is_empty() => {
                        Err(Diagnostic::error(None, format!("line {line} holds no access that egmerge can merge")))
                    }
                    _ => Ok(Column { cpu: code.target.cpu.name, choices }),
                }
            };
            let columns: Vec<Column> = GENERATIONS.map(column).collect::<Result<_, Diagnostic>>()?;
            // Writing to a string cannot fail.
            let _ = write_table(&mut table, Listing { function: &function, lines: &lines }, &columns);
        }
        Ok((function.name.to_string(), table))
    };
    let results: Vec<Result<_, Diagnostic>> = (0..module.documents.len()).into_par_iter().map(one).collect();
    let (names, tables): (Vec<String>, Vec<String>) = results.into_iter().collect::<Result<_, _>>()?;
    request
        .check_selection(tables.iter().filter(|table| !table.is_empty()).count(), names.iter().map(String::as_str))?;
    Ok(printable(tables.concat()))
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

/// Optimizes the function as a plain run does. With `line`, only accesses of that line's source are kept.
fn choices(code: &Code, lines: &Lines, options: &Options, line: Option<usize>) -> Choices {
    let listing = Listing { function: code.function, lines };
    let mut suppliers: BTreeMap<InstId, Vec<String>> = BTreeMap::new();
    let rewritten = optimize_function(code, options, |facts, _, plan| {
        let asked =
            facts.sites.iter().find(|site| Some(listing.line(site.access.inst)) == line).map(|site| site.source);
        let shown = facts.sites.iter().filter(|site| line.is_none() || Some(site.source) == asked);
        suppliers.extend(
            shown.map(|site| (site.access.inst, Vec::from_iter(defect(code, &site.access).map(|_| MISSING.into())))),
        );
        for planned in plan.groups.iter().flatten() {
            let supplier = if planned.role == Role::Address { "rebased".into() } else { planned.lanes.to_string() };
            for served in &planned.served {
                let known = suppliers.get_mut(&served.site.access.inst).filter(|known| !known.contains(&supplier));
                known.into_iter().for_each(|known| known.push(supplier.clone()));
            }
        }
        plan
    });
    let outcome = rewritten.outcome;
    let fate = |lanes: Vec<String>| if lanes.is_empty() || outcome.unproved { "kept".into() } else { lanes.join(",") };
    Choices { fates: suppliers.into_iter().map(|(inst, lanes)| (inst, fate(lanes))).collect(), outcome }
}

fn write_table(out: &mut String, listing: Listing, columns: &[Column]) -> fmt::Result {
    let function = listing.function;
    let rows: BTreeSet<InstId> =
        columns.iter().flat_map(|column| &column.choices).flat_map(|choices| choices.fates.keys()).copied().collect();
    let labels = rows.iter().map(|&inst| format!("{:>5} {}", listing.line(inst), function.opcode(inst)));
    let mut table: Vec<Vec<String>> =
        vec![[String::new()].into_iter().chain(labels).chain(["in all".into()]).collect()];
    for Column { cpu, choices } in columns {
        let choices = choices.as_ref().ok();
        let cells = rows.iter().map(|inst| choices?.fates.get(inst).cloned());
        let total =
            choices.map(|Choices { outcome, .. }| format!("{} -> {}", total(outcome.before), total(outcome.after)));
        let cells = [Some(cpu.to_string())].into_iter().chain(cells).chain([total]);
        table.push(cells.map(|cell| cell.unwrap_or(MISSING.into())).collect());
    }
    let widths: Vec<usize> = table.iter().map(|column| column.iter().map(String::len).max().unwrap_or(0)).collect();
    writeln!(out, "function {}: the bytes or channels of the instruction that serves each access", function.name)?;
    for row in 0..table[0].len() {
        let cells: Vec<String> =
            table.iter().zip(&widths).map(|(column, &width)| format!("{:<width$}", column[row])).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    for Column { cpu, choices } in columns {
        match choices {
            Ok(choices) => {
                choices.outcome.warnings.iter().try_for_each(|warning| writeln!(out, "warning on {cpu}: {warning}"))?
            }
            Err(reason) => writeln!(out, "{MISSING}, {reason}")?,
        }
    }
    if columns[..2].iter().any(|column| column.choices.is_ok())
        && rows.iter().any(|&inst| function.opcode(inst).starts_with("S_"))
    {
        writeln!(out, "scalar offsets count dwords on GFX6 and GFX7, and bytes from GFX8 on")?;
    }
    writeln!(out)
}
