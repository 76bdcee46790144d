//! Running a function and its optimized form in the same worlds, and telling them apart.

use super::machine::{Event, Machine, Program, Stop, World};
use crate::Options;
use crate::diagnostic::Diagnostic;
use crate::isa::Code;
use crate::mir::Module;

/// No memory operand in a test claims more.
const MAX_GRANULE: u64 = 64;

/// What running two texts showed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No run told them apart.
    Same {
        /// The runs that counted: those in which the input kept the promises of its own flags.
        runs: usize,
    },
    /// The second text is ill-formed, faults, or gives another result.
    Differs(String),
    /// It replaces a generic load that cannot be selected with another such load.
    Unselectable(String),
}

/// Runs each function of `before` and its counterpart in `after` in `worlds` worlds. Of `options`,
/// the target and `no_overfetch` count.
/// An error is a fault of `before`: it does not parse, or the interpreter cannot run it.
pub fn compare(before: &str, after: &str, options: &Options, worlds: u64) -> Result<Verdict, Diagnostic> {
    let unreadable = |error: Diagnostic| Ok(Verdict::Differs(format!("the output does not parse: {error}")));
    let old_module = Module::parse(before)?;
    let new_module = match Module::parse(after) {
        Ok(module) if module.documents.len() == old_module.documents.len() => module,
        Ok(_) => return Ok(Verdict::Differs("the output has another number of functions".into())),
        Err(error) => return unreadable(error),
    };
    let mut total = 0;
    for index in 0..old_module.documents.len() {
        let old_function = old_module.function(index)?;
        let code = Code::new(&old_function, &old_module.ir, &options.target)?;
        let old = Program::decode(code).map_err(|why| Diagnostic::error(old_function.name_span, why))?;
        let new_function = match new_module.function(index) {
            Ok(function) => function,
            Err(error) => return unreadable(error),
        };

        let new = Program::decode(Code { function: &new_function, ..code }).map_err(Verdict::Differs);
        match new.and_then(|new| run_both(&old, &new, options, worlds)) {
            Ok(runs) => total += runs,
            Err(verdict) => return Ok(verdict),
        }
    }
    Ok(Verdict::Same { runs: total })
}

/// The number of runs that counted, or the first difference.
fn run_both(old: &Program, new: &Program, options: &Options, worlds: u64) -> Result<usize, Verdict> {
    // Arguments get the least alignment that the input can live with.
    let mut granule = 1;
    let mut runs = 0;
    for world in 0..worlds {
        let input = loop {
            let granule_here = if world % 2 == 0 { granule.max(4) } else { granule };
            match Machine::run_input(old, World { seed: world, granule: granule_here }) {
                Err((_, Stop::Misaligned)) if granule_here < MAX_GRANULE => granule = 2 * granule_here,
                result => break result,
            }
        };
        let Ok(input) = input else { continue };
        let output =
            input.run_output(new).map_err(|(inst, stop)| Verdict::Differs(format!("{} {stop}", new.quote(inst))))?;
        no_new_fault(&input, &output).and_then(|()| same_events(&input, &output)).map_err(Verdict::Differs)?;
        if options.no_overfetch && !output.memory.reads.iter().all(|&extent| input.memory.has_read(extent)) {
            return Err(Verdict::Differs(
                "it reads a byte or a channel that the input does not, in spite of --no-overfetch".into(),
            ));
        }
        no_new_hazard(&input, &output)?;
        runs += 1;
    }
    Ok(runs)
}

fn no_new_fault(input: &Machine, output: &Machine) -> Result<(), String> {
    for touch in &output.memory.touched {
        if let Some(byte) = input.memory.unmapped_byte(touch.extent) {
            let (inst, index) = (output.program.quote(touch.inst), byte - touch.extent.start);
            return Err(format!("byte {index} of {inst} may be unmapped where the input runs without a fault"));
        }
    }
    Ok(())
}

fn no_new_hazard(input: &Machine, output: &Machine) -> Result<(), Verdict> {
    let new = output.hazards.iter().find(|(scoped, _)| !input.hazards.contains_key(scoped));
    let Some(((hazard, _), &inst)) = new else { return Ok(()) };
    let message = format!("{} {hazard}", output.program.quote(inst));
    let is_inherited = input.hazards.keys().any(|(old, _)| old == hazard);
    Err(if is_inherited { Verdict::Unselectable(message) } else { Verdict::Differs(message) })
}

fn same_events(input: &Machine, output: &Machine) -> Result<(), String> {
    for (old, new) in input.events.iter().zip(&output.events) {
        same_event(old, new).map_err(|difference| format!("at {}, {difference}", input.program.quote(old.inst)))?;
    }
    let (old, new) = (input.events.len(), output.events.len());
    if old == new { Ok(()) } else { Err(format!("{old} uses, fences and ordered accesses became {new}")) }
}

fn same_event(old: &Event, new: &Event) -> Result<(), String> {
    if old.exec != new.exec || old.values.len() != new.values.len() {
        return Err("the output has other lanes on, or does something else".into());
    }
    if let Some((old, new)) = old.values.iter().zip(&new.values).find(|(old, new)| !new.refines(**old)) {
        return Err(format!("the value {old} became {new}"));
    }
    for key in old.stores.keys().chain(new.stores.keys()) {
        let difference = match (old.stores.get(key), new.stores.get(key)) {
            (Some(old), Some(new)) if new.refines(*old) => continue,
            (Some(old), Some(new)) => format!("holds {new} and not {old}"),
            (Some(_), None) => "is no longer written".into(),
            (None, _) => "is newly written".into(),
        };
        let (space, lane, address) = key;
        return Err(format!("lane {lane}'s byte {address:#x} of {space:?} memory {difference}"));
    }
    Ok(())
}
