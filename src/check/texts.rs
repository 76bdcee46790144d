//! Checking two whole files, function by function.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Finding, Verdict, check_function};
use crate::diagnostic::{Diagnostic, Span};
use crate::isa::Code;
use crate::mir::Module;
use crate::target::TargetRequest;

/// The verdict on one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    /// Its name.
    pub function: String,
    /// Whether its second version may stand in for the first.
    pub verdict: Verdict,
}

/// A text that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadInput {
    /// The first one.
    #[error(transparent)]
    Before(Diagnostic),
    /// The second one.
    #[error(transparent)]
    After(Diagnostic),
}

/// Judges every function of two MIR texts. Functions are paired by name.
///
/// ```
/// use egmerge::check::{Verdict, check};
/// use egmerge::target::TargetRequest;
///
/// let load = |offset: u32| format!("name: f\nbody: |\n  bb.0:
///     %0:sreg_32 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, {offset}, 0 :: (invariant load (s32), addrspace 4)
///     S_ENDPGM 0, implicit %0\n");
/// let judgements = check(&load(0), &load(4), &TargetRequest::cpu("gfx1030"))?;
/// assert!(matches!(judgements[0].verdict, Verdict::Refuted(_)));
/// # Ok::<(), egmerge::check::BadInput>(())
/// ```
pub fn check(before: &str, after: &str, request: &TargetRequest) -> Result<Vec<Judgement>, BadInput> {
    let (first, second) =
        (Module::parse(before).map_err(BadInput::Before)?, Module::parse(after).map_err(BadInput::After)?);
    let mut unpaired: FxHashMap<String, Vec<usize>> = FxHashMap::default();
    for (index, name) in names(&second).map_err(BadInput::After)?.into_iter().enumerate().rev() {
        unpaired.entry(name).or_default().push(index);
    }
    let old_names = names(&first).map_err(BadInput::Before)?;
    let twins =
        old_names.iter().enumerate().map(|(index, name)| (Some(index), unpaired.get_mut(name).and_then(Vec::pop)));
    let mut pairs: Vec<(Option<usize>, Option<usize>)> = twins.collect();
    let paired = pairs.len();
    pairs.extend(unpaired.into_values().flatten().map(|index| (None, Some(index))));
    pairs[paired..].sort_unstable();

    let judge = |(old, new): (Option<usize>, Option<usize>)| {
        let old = old.map(|index| first.function(index)).transpose().map_err(BadInput::Before)?;
        let new = new.map(|index| second.function(index)).transpose().map_err(BadInput::After)?;
        let lone = |message: &str| Verdict::Unknown(Finding { message: message.into(), before: None, after: None });
        let verdict = match (&old, &new) {
            (Some(old), Some(new)) => check_function(
                &Code::new(old, &first.ir, request).map_err(BadInput::Before)?,
                &Code::new(new, &second.ir, request).map_err(BadInput::After)?,
            ),
            (Some(_), None) => lone("the second file lacks this function"),
            (None, _) => lone("the first file lacks this function"),
        };
        Ok(Judgement { function: old.or(new).map(|function| function.name.into_owned()).unwrap_or_default(), verdict })
    };
    // Collected in order first, so that the error reported does not depend on the threads.
    pairs.into_par_iter().map(judge).collect::<Vec<_>>().into_iter().collect()
}

/// The names of a module's functions, read without their bodies.
fn names(module: &Module) -> Result<Vec<String>, Diagnostic> {
    let name = |(index, document): (usize, &Span)| {
        let text = document.of(module.text);
        let line = text.find("\nname:").map(|at| at + 1).or(text.starts_with("name:").then_some(0));
        let start = document.start as usize;
        let header =
            line.map(|at| Span::new(start + at, start + text[at..].find('\n').map_or(text.len(), |end| at + end + 1)));
        let function = match header {
            Some(header) => crate::mir::Function::parse(module.text, header)?,
            None => module.function(index)?,
        };
        Ok(function.name.into_owned())
    };
    module.documents.iter().enumerate().map(name).collect()
}
