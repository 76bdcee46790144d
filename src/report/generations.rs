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
use super::model::{Function, Role};
use super::observe::observe;
use super::terminal::printable;
use crate::diagnostic::{Diagnostic, Lines};
use crate::isa::{Access, Code, defect};
use crate::mir::{self, Module};
use crate::options::Options;
use crate::target::{Cpu, TargetRequest};

const GENERATIONS: RangeInclusive<u8> = 6..=12;

/// One generation's report, or the reason why it has none.
struct Column {
    cpu: &'static str,
    report: Result<Function, String>,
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
                let report = missing.map_or_else(|| Ok(observe(&code, &lines, options, request).1), Err);
                report.iter().zip(request.line).try_for_each(|(report, line)| report.check_line(line))?;
                Ok(Column { cpu: code.target.cpu.name, report })
            };
            let columns: Vec<Column> = GENERATIONS.map(column).collect::<Result<_, Diagnostic>>()?;
            // Writing to a string cannot fail.
            let _ = write_table(&mut table, &function, &columns, request.line);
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

/// By line, what becomes of each access of `report`.
fn fates(report: &Function) -> BTreeMap<usize, String> {
    let mut suppliers: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for group in &report.groups {
        for access in &group.chosen().accesses {
            let supplier = if group.role == Role::Address { "rebased" } else { &access.lanes };
            for served in &access.serves {
                let known = suppliers.entry(served.line).or_default();
                known.extend((!access.kept && known.last() != Some(&supplier)).then_some(supplier));
            }
        }
    }
    let fate = |lanes: Vec<&str>| if lanes.is_empty() { "kept".into() } else { lanes.join(",") };
    let excluded = report
        .excluded
        .iter()
        .map(|exclusion| (exclusion.instruction.line, if exclusion.ill_formed { "n/a" } else { "kept" }.into()));
    suppliers.into_iter().map(|(line, lanes)| (line, fate(lanes))).chain(excluded).collect()
}

fn write_table(out: &mut String, function: &mir::Function, columns: &[Column], line: Option<usize>) -> fmt::Result {
    let reports = || columns.iter().flat_map(|column| &column.report);
    let groups =
        || reports().flat_map(|report| &report.groups).filter(|group| line.is_none_or(|line| group.concerns(line)));
    let excluded = reports().flat_map(|report| &report.excluded).map(|exclusion| &exclusion.instruction);
    let excluded = excluded.filter(|access| line.is_none_or(|line| line == access.line));
    let accesses = groups().flat_map(|group| &group.instructions).chain(excluded);
    let rows: BTreeSet<(usize, &str)> = accesses.map(|access| (access.line, access.opcode.of(function.text))).collect();

    let labels = rows.iter().map(|(line, opcode)| format!("{line:>5} {opcode}"));
    let mut table: Vec<Vec<String>> =
        vec![[String::new()].into_iter().chain(labels).chain(["in all".into()]).collect()];
    for Column { cpu, report } in columns {
        let mut fates = report.as_ref().map(fates).unwrap_or_default();
        let cells = rows.iter().map(|(line, _)| fates.remove(line));
        let total =
            report.as_ref().ok().map(|report| format!("{} -> {}", report.accesses_before, report.accesses_after));
        let cells = [Some(cpu.to_string())].into_iter().chain(cells).chain([total]);
        table.push(cells.map(|cell| cell.unwrap_or("n/a".into())).collect());
    }
    let widths: Vec<usize> = table.iter().map(|column| column.iter().map(String::len).max().unwrap_or(0)).collect();
    writeln!(out, "function {}: the bytes or channels of the instruction that serves each access", function.name)?;
    for row in 0..table[0].len() {
        let cells: Vec<String> =
            table.iter().zip(&widths).map(|(column, &width)| format!("{:<width$}", column[row])).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    for Column { cpu, report } in columns {
        match report {
            Ok(report) => {
                report.warnings.iter().try_for_each(|warning| writeln!(out, "warning on {cpu}: {warning}"))?
            }
            Err(reason) => writeln!(out, "n/a, {reason}")?,
        }
    }
    if columns[..2].iter().any(|column| column.report.is_ok())
        && groups().any(|group| group.family.starts_with("scalar"))
    {
        writeln!(out, "scalar offsets count dwords on GFX6 and GFX7, and bytes from GFX8 on")?;
    }
    writeln!(out)
}
