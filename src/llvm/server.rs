//! The optimizer's end of the conversation with the plugin.
//!
//! A request is a line with two byte counts, then the function's real name and its MIR. The reply
//! is an empty line, lines of `VERB PLACE TEXT`, and `end`. Places count instructions in text order.
//!
//! | Verb | Meaning |
//! |---|---|
//! | `insert` | Put the instruction `TEXT` before this one |
//! | `append` | Put it at the end of the block at this position |
//! | `remove` | Delete this instruction |
//! | `operand` | `TEXT` is `KILL INDEX, VALUE`: set that operand of this instruction |
//! | `remark` | Report a merge at this instruction |
//! | `warning` | Tell the user |
//! | `error` | The options are wrong: fail the compilation |
//! | `trial` | First in a reply. Compile a copy with the `edits` that follow, or with the `stock` pass. Send its report as one line, and wait for another reply |

use std::io::{self, BufRead, Read, Write};

use super::trials::optimize_with_trials;
use super::{Measured, Trials};
use crate::diagnostic::{Diagnostic, Severity, Span};
use crate::isa::Code;
use crate::mir::{Edit, Function, InstId, Module, Operand, OperandFlags, OperandKind, Point, apply_edits};
use crate::{Merge, Options, Outcome};

/// The name of the function in every request, which spares both ends the quoting of real names.
pub(super) const FUNCTION_NAME: &str = "function";

/// A fork takes time in proportion to the module, so doubts alone start no more trials than this.
const MAX_TRIALS: usize = 500;

/// Answers requests until `input` ends. If `options` is a message, that is the answer to each.
pub fn serve(input: impl BufRead, output: impl Write, options: &Result<(Options, Trials), String>) -> io::Result<()> {
    let mut shim = Shim { input, output, trials_run: 0 };
    while let Some((name, text)) = shim.request()? {
        let _span = tracing::info_span!("request", name).entered();
        tracing::trace!("{text}");
        let reply = match options {
            Ok((options, trials)) => shim
                .answer(&name, &text, options, *trials)
                .unwrap_or_else(|error| Reply::of("warning", &format!("left unmerged: {error}"))),
            Err(message) => Reply::of("error", message),
        };
        shim.send(&reply)?;
    }
    Ok(())
}

/// The other end.
struct Shim<I, O> {
    input: I,
    output: O,
    trials_run: usize,
}

impl<I: BufRead, O: Write> Shim<I, O> {
    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.input.read_line(&mut line).map(|_| line)
    }

    /// The name and the text of the next function.
    fn request(&mut self) -> io::Result<Option<(String, String)>> {
        let header = self.line()?;
        if header.is_empty() {
            return Ok(None);
        }
        let mut sizes = header.split_whitespace().map(str::parse);
        let mut field = || {
            let size = sizes.next().and_then(Result::ok).ok_or_else(|| io::Error::other("malformed request"))?;
            let mut bytes = Vec::new();
            self.input.by_ref().take(size).read_to_end(&mut bytes)?;
            io::Result::Ok(
                String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()),
            )
        };
        Ok(Some((field()?, field()?)))
    }

    fn send(&mut self, reply: &Reply) -> io::Result<()> {
        tracing::trace!("{}", reply.0);
        self.output.write_all(format!("\n{}end\n", reply.0).as_bytes())?;
        self.output.flush()
    }

    fn answer(&mut self, name: &str, text: &str, options: &Options, trials: Trials) -> Result<Reply, Diagnostic> {
        let module = Module::parse(text)?;
        let function = module.function(0)?;
        let code = Code::new(&function, &module.ir, &options.target)?;
        let restraint = options.restraints.get(name).copied();
        let is_spent = trials == Trials::Doubtful && self.trials_run >= MAX_TRIALS;
        let trials = if restraint.is_some() || is_spent { Trials::None } else { trials };
        let compile = |outcome: Option<&Outcome>| self.trial(&function, outcome);
        let outcome = optimize_with_trials(&code, options, restraint.unwrap_or_default(), trials, compile);
        let mut reply = Reply::default();
        for warning in outcome.warnings.iter().filter(|warning| warning.severity != Severity::Note) {
            reply.line("warning", 0, &warning.message);
        }
        reply.edits(&function, &outcome.edits)?;
        outcome.merges.iter().for_each(|merge| reply.remark(&function, merge));
        Ok(reply)
    }

    /// What `function` needs with the edits of `outcome`, or else after LLVM's pass.
    fn trial(&mut self, function: &Function, outcome: Option<&Outcome>) -> Option<Measured> {
        let mut reply = Reply::of("trial", if outcome.is_some() { "edits" } else { "stock" });
        reply.edits(function, outcome.map_or(&[], |outcome| &outcome.edits)).ok()?;
        self.trials_run += 1;
        // A shim that is gone shows again when the last reply is sent.
        let report = self.send(&reply).and_then(|()| self.line()).ok()?;
        tracing::debug!(is_stock = outcome.is_none(), report = report.trim_end(), "trial");
        Measured::from_report(&report)
    }
}

#[derive(Default)]
struct Reply(String);

impl Reply {
    fn of(verb: &str, text: &str) -> Self {
        let mut reply = Self::default();
        reply.line(verb, 0, text);
        reply
    }

    fn line(&mut self, verb: &str, place: u32, text: &str) {
        self.0 += &format!("{verb} {place} {}\n", text.replace('\n', " "));
    }

    fn remark(&mut self, function: &Function, merge: &Merge) {
        let Some(first) = merge.replaces.first() else { return };
        let replaced: Vec<&str> = merge.replaces.iter().map(|&inst| function.opcode(inst)).collect();
        let text = format!("{} replaces {} ({})", merge.opcode, replaced.join(", "), merge.rules.join(", "));
        self.line("remark", first.0, &text);
    }

    fn edits(&mut self, function: &Function, edits: &[Edit]) -> Result<(), Diagnostic> {
        let mut replacements = Vec::new();
        for edit in edits {
            match edit {
                Edit::Insert(Point { block, next }, text) if *next == function.blocks[block.index()].insts.end => {
                    self.line("append", block.0, text);
                }
                Edit::Insert(point, text) => self.line("insert", point.next, text),
                Edit::Remove(inst) => self.line("remove", inst.0, ""),
                Edit::Replace(..) => replacements.push(edit.clone()),
            }
        }
        if replacements.is_empty() {
            return Ok(());
        }
        // With only these edits made, every instruction keeps its number.
        let text = apply_edits(function, &replacements);
        let changed = Function::parse(&text, Span::new(0, text.len()))?;
        for edit in &replacements {
            let Edit::Replace(inst, text) = edit else { continue };
            match changed_operands(function, &changed, *inst) {
                Some(operands) => operands.iter().for_each(|operand| self.line("operand", inst.0, operand)),
                None => {
                    self.line("insert", inst.0, text);
                    self.line("remove", inst.0, "");
                }
            }
        }
        Ok(())
    }
}

/// The `operand` texts that turn `inst` of `old` into that of `new`, if only inputs differ. An
/// instruction that is changed in place keeps what its text leaves out, such as a call's register mask.
fn changed_operands(old: &Function, new: &Function, inst: InstId) -> Option<Vec<String>> {
    let (before, after) = (old.operands(inst), new.operands(inst));
    let tail = |function: &Function, operands: &[Operand]| {
        Some(function.text[operands.last()?.span().end as usize..function.inst(inst).line.end as usize].to_string())
    };
    if old.opcode(inst) != new.opcode(inst) || before.len() != after.len() || tail(old, before) != tail(new, after) {
        return None;
    }
    let differing =
        before.iter().zip(after).enumerate().filter(|(_, (a, b))| old.slice(a.span()) != new.slice(b.span()));
    let is_register = |operand: &Operand| operand.reg().is_some() || operand.physical().is_some();
    let set = |(index, (before, after)): (usize, (&Operand, &Operand))| {
        let same_flags = before.flags.with(OperandFlags::KILLED) == after.flags.with(OperandFlags::KILLED);
        let killed = if after.flags.has(OperandFlags::KILLED) { "killed " } else { "" };
        let value = match after.kind() {
            OperandKind::Imm(value) if before.imm().is_some() => value.to_string(),
            _ if !is_register(before) || before.is_def() || !same_flags => return None,
            OperandKind::Virtual(reg, None) => new.slice(new.reg(reg).name).into(),
            OperandKind::Virtual(reg, Some(sub)) => format!("{}.{sub}", new.slice(new.reg(reg).name)),
            OperandKind::Physical(_, name) => new.slice(name).into(),
            _ => return None,
        };
        Some(format!("KILL {index}, {killed}{value}"))
    };
    differing.map(set).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mir::BlockId;

    const TEXT: &str = "name: function
body: |
  bb.0:
    %0:sgpr_64 = COPY $sgpr0_sgpr1
    %1:sgpr_32 = S_LOAD_DWORD_IMM %0, 0, 0 :: (load (s32), addrspace 4)
    DBG_VALUE %1, $noreg, !1, !2, debug-location !3
    SI_CALL killed %0, 0, regmask, implicit killed %1
";

    fn reply_to(edits: &[Edit]) -> String {
        let mut reply = Reply::default();
        reply.edits(&Module::parse(TEXT).unwrap().function(0).unwrap(), edits).unwrap();
        reply.0
    }

    #[test]
    fn a_replacement_of_inputs_is_made_in_place() {
        let edits = [
            Edit::Replace(InstId(2), "DBG_VALUE $noreg, $noreg, !1, !2, debug-location !3".into()),
            Edit::Replace(InstId(3), "SI_CALL killed %0, 4, regmask, implicit %7.sub1".into()),
        ];
        assert_eq!(reply_to(&edits), "operand 2 KILL 0, $noreg\noperand 3 KILL 1, 4\noperand 3 KILL 3, %7.sub1\n");
    }

    #[test]
    fn a_new_memory_operand_makes_a_new_instruction() {
        let text = "%1:sgpr_32 = S_LOAD_DWORD_IMM %0, 0, 0 :: (invariant load (s32), addrspace 4)";
        assert_eq!(reply_to(&[Edit::Replace(InstId(1), text.into())]), format!("insert 1 {text}\nremove 1 \n"));
    }

    #[test]
    fn doubts_start_only_so_many_trials() {
        let load = |n| {
            format!(
                "    %{n}:sgpr_32 = S_LOAD_DWORD_IMM %0, {}, 0 :: (invariant load (s32), addrspace 4)\n    S_NOP 0, implicit %{n}\n",
                4 * n
            )
        };
        let text = format!(
            "name: function\nmachineFunctionInfo:\n  isEntryFunction: true\n  occupancy: 8\n\
             body: |\n  bb.0:\n    %0:sgpr_64 = COPY $sgpr0_sgpr1\n{}",
            (1..=8).map(load).collect::<String>()
        );
        let request = format!("1 {}\nf{text}", text.len());
        let tried = format!("{request}Occupancy=8 SGPRSpill=0 VGPRSpill=0\n");
        let mut options = Options { target: crate::target::TargetRequest::cpu("gfx1030"), ..Options::default() };
        options.costs = options.costs.with_file("[all]\nspill_margin = 100").unwrap();
        for (trials, last, count) in [(Trials::Doubtful, &request, MAX_TRIALS), (Trials::All, &tried, MAX_TRIALS + 1)] {
            let mut output = Vec::new();
            serve((tried.repeat(MAX_TRIALS) + last).as_bytes(), &mut output, &Ok((options.clone(), trials))).unwrap();
            assert_eq!(String::from_utf8(output).unwrap().matches("\ntrial ").count(), count);
        }
    }

    #[test]
    fn the_end_of_a_block_is_named_by_the_block() {
        let at = |next| Edit::Insert(Point { block: BlockId(0), next }, "S_NOP 0".into());
        assert_eq!(reply_to(&[at(3), at(4)]), "insert 3 S_NOP 0\nappend 0 S_NOP 0\n");
    }
}
