//! The report as text, for `egmerge explain`.

use std::fmt::{self, Write};

use super::model::{Alternative, DiffLine, Function, Group, NearMiss, Registers, Report};
use super::wording::counted;
use crate::diagnostic::{Diagnostic, Lines, Severity, Span};

/// Explains every group of `report`, or those that concern `line`. `text` is the input.
pub fn explain(report: &Report, text: &str, line: Option<usize>) -> Result<String, Diagnostic> {
    let mut printer = Printer { out: String::new(), file: &report.file, lines: Lines::new(text), line };
    for function in &report.functions {
        line.map_or(Ok(()), |line| function.check_line(line))?;
        // Writing to a string cannot fail.
        let _ = printer.function(function);
    }
    Ok(printable(printer.out))
}

/// `text` without the characters that a terminal would obey.
pub(super) fn printable(text: String) -> String {
    let is_command = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    if text.contains(is_command) { text.replace(is_command, "\u{fffd}") } else { text }
}

impl Group {
    fn concerns(&self, line: usize) -> bool {
        self.instructions.iter().any(|access| access.line == line)
            || self.near_misses.iter().any(|miss| miss.mentions(line))
    }
}

impl Function {
    /// An error if there is nothing to say about `line`.
    fn check_line(&self, line: usize) -> Result<(), Diagnostic> {
        let grouped = self.groups.iter().flat_map(|group| &group.instructions);
        let accesses = grouped.chain(self.excluded.iter().map(|exclusion| &exclusion.instruction));
        let nearest = accesses.map(|access| access.line).min_by_key(|other| other.abs_diff(line));
        if nearest == Some(line) || self.pressure.is_none() || self.groups.iter().any(|group| group.concerns(line)) {
            return Ok(());
        }
        let error = Diagnostic::error(None, format!("line {line} holds no load or store"));
        Err(nearest
            .into_iter()
            .fold(error, |error, nearest| error.with_help(format!("the nearest is on line {nearest}"))))
    }
}

struct Printer<'p> {
    out: String,
    file: &'p str,
    lines: Lines<'p>,
    line: Option<usize>,
}

impl Printer<'_> {
    fn function(&mut self, function: &Function) -> fmt::Result {
        let Function { name, cpu, accesses_before, accesses_after, .. } = function;
        writeln!(
            self.out,
            "function {name} on {cpu}: {accesses_before} -> {}",
            counted(*accesses_after, "memory instruction")
        )?;
        if let Some(pressure) = &function.pressure {
            let peaks = |file: &Registers| {
                let (before, after) = file.peaks();
                format!("{before} -> {after} of {}", file.limit)
            };
            let (sgprs, vgprs, waves) = (peaks(&pressure.sgprs), peaks(&pressure.vgprs), pressure.occupancy());
            writeln!(self.out, "estimated peak: SGPRs {sgprs}, VGPRs {vgprs}, for {waves}",)?;
        }
        function.warnings.iter().try_for_each(|warning| writeln!(self.out, "warning: {warning}"))?;
        writeln!(self.out)?;

        let mut diffs = vec![Vec::new(); function.groups.len()];
        function.diff.iter().for_each(|line| line.group.into_iter().for_each(|group| diffs[group].push(line)));
        let mut alone = Vec::new();
        for (group, diff) in function.groups.iter().zip(diffs) {
            match self.line {
                Some(line) if !group.concerns(line) => {}
                None if group.is_alone() => alone.push(group.instructions[0].line.to_string()),
                _ => self.group(group, &diff)?,
            }
        }
        for exclusion in &function.excluded {
            let (line, span) = (exclusion.instruction.line, exclusion.instruction.opcode);
            if self.line.is_none_or(|asked| asked == line) {
                self.note(span, format!("line {line} is left alone: {}", exclusion.reason), None)?;
            }
        }
        if !alone.is_empty() {
            let noun = if alone.len() == 1 { "line" } else { "lines" };
            writeln!(self.out, "no other access shares the base and flags of {noun} {}\n", alone.join(", "))?;
        }
        Ok(())
    }

    fn group(&mut self, group: &Group, diff: &[&DiffLine]) -> fmt::Result {
        let first = &group.instructions[0];
        let column = first.opcode.start - self.lines.span(first.line).start + 1;
        writeln!(self.out, "group {}: {}\n  --> {}:{}:{column}", group.id, group.title(), self.file, first.line)?;
        for access in &group.instructions {
            let mark = if self.line == Some(access.line) { '>' } else { ' ' };
            writeln!(self.out, "{mark} {:>6} | {}", access.line, access.text)?;
        }
        if group.is_alone() {
            return writeln!(self.out, "  no other access shares its base and flags\n");
        }
        if !diff.is_empty() {
            writeln!(self.out, "  before and after:")?;
        }
        for line in diff {
            let sign = if line.after.is_some() { '+' } else { '-' };
            writeln!(self.out, "  {:>6} {sign} {}", line.after.or(line.before).unwrap_or_default(), line.text)?;
        }
        self.rewrites(group)?;
        writeln!(self.out, "  alternatives (* is chosen; --pick ID forces another):")?;
        group.alternatives.iter().try_for_each(|alternative| self.alternative(group, alternative))?;
        writeln!(self.out)?;
        let line = self.line;
        group
            .near_misses
            .iter()
            .filter(|miss| line.is_none_or(|line| miss.mentions(line)))
            .try_for_each(|miss| self.miss(miss))
    }

    fn rewrites(&mut self, group: &Group) -> fmt::Result {
        let (chosen, (wanted, supplier)) = (group.chosen(), group.role.operators());
        if !chosen.unmerged {
            writeln!(self.out, "  rewrites:")?;
        }
        for access in chosen.accesses.iter().filter(|access| !access.kept) {
            for served in &access.serves {
                let (line, lanes, rules) = (served.line, &served.lanes, served.rules.join(", then "));
                let result = format_args!("(part ({supplier} {} @{}) {lanes})", access.lanes, access.line);
                writeln!(self.out, "    ({wanted} {lanes} @{line}) => {result} by {rules}")?;
            }
        }
        Ok(())
    }

    fn alternative(&mut self, group: &Group, alternative: &Alternative) -> fmt::Result {
        let Alternative { id, cost, accesses, .. } = alternative;
        writeln!(
            self.out,
            "  {} {id:<17}  cost {} = {}",
            if alternative.chosen { '*' } else { ' ' },
            cost.total,
            cost.sum()
        )?;
        if alternative.unmerged {
            return writeln!(self.out, "        the input as it is");
        }
        for access in accesses.iter().filter(|access| !access.kept) {
            let rules: indexmap::IndexSet<&str> =
                access.serves.iter().flat_map(|served| &served.rules).map(String::as_str).collect();
            writeln!(self.out, "        {} by {}", group.describe(access), Vec::from_iter(rules).join(", "))?;
        }
        let kept: Vec<String> =
            accesses.iter().filter(|access| access.kept).map(|access| access.line.to_string()).collect();
        if !kept.is_empty() {
            writeln!(self.out, "        keeps {} {}", if kept.len() == 1 { "line" } else { "lines" }, kept.join(", "))?;
        }
        Ok(())
    }

    fn miss(&mut self, miss: &NearMiss) -> fmt::Result {
        let help =
            miss.rule.as_ref().zip(miss.guard).map(|(rule, guard)| format!("the guard `{guard}` of `{rule}` refused"));
        self.note(miss.span, format!("{}: {}", miss.headline(), miss.message), help)
    }

    fn note(&mut self, span: Span, message: String, help: Option<String>) -> fmt::Result {
        let note = Diagnostic { severity: Severity::Note, help, ..Diagnostic::error(span, message) };
        writeln!(self.out, "{}\n", note.render(self.file, &self.lines))
    }
}
