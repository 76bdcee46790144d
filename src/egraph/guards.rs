//! Guards: the conditions under which a rule is sound. Each says why when it refuses.

use super::Sort;
use super::rule::{Arguments, Builtin};
use crate::analysis::{Refusal, Scope, Site};
use crate::isa::{Family, Field, ImageKind, Spaces};
use crate::mir::MemFlags;

/// The code of a guard.
pub type Guard = fn(&Scope, Arguments) -> Result<(), Refusal>;

/// The guard that `--relaxed-bounds` lifts.
pub const BOUNDS_GUARD: &str = "bounds-agree";

const SOURCE: &[Sort] = &[Sort::Source];
const HERE: &[Sort] = &[Sort::Place];
const HERE_THERE: &[Sort] = &[Sort::Place, Sort::Place];
const LANES_THERE: &[Sort] = &[Sort::Lanes, Sort::Place];

/// The access at the place that is the first argument.
fn here<'s, 'a>(scope: &Scope<'s, 'a>, arguments: Arguments) -> Result<&'s Site<'a>, Refusal> {
    arguments.site(0, scope).ok_or(Refusal::new("is not the place of an access"))
}

/// Every guard.
pub static GUARDS: &[Builtin<Guard>] = &[
    Builtin {
        name: "unordered",
        parameters: SOURCE,
        doc: "The accesses are neither volatile nor atomic.",
        run: |scope, _| {
            Refusal::unless(!scope.group.source.memory_flags.has(MemFlags::ORDERED), "is volatile or atomic")
        },
    },
    Builtin {
        name: "same-memory",
        parameters: HERE_THERE,
        doc: "Between the two places nothing synchronizes, and nothing may alias the access at the first.",
        run: |scope, arguments| scope.check_memory(here(scope, arguments)?, arguments.place(1)),
    },
    Builtin {
        name: "same-exec",
        parameters: HERE_THERE,
        doc: "The same lanes run at both places, with the same M0 if the access reads it.",
        run: |scope, arguments| scope.check_exec(here(scope, arguments)?, arguments.place(1), true),
    },
    Builtin {
        name: "covering-exec",
        parameters: HERE_THERE,
        doc: "Every lane that runs at the first place runs at the second. For implicit derivatives, no other does.",
        run: |scope, arguments| {
            scope.check_exec(
                here(scope, arguments)?,
                arguments.place(1),
                scope.group.source.form.has_implicit_derivatives(),
            )
        },
    },
    Builtin {
        name: "readers-run",
        parameters: HERE_THERE,
        doc: "Every lane that reads the load's result runs at the second place, and no new one does.",
        run: |scope, arguments| scope.check_readers_run(here(scope, arguments)?, arguments.place(1)),
    },
    Builtin {
        name: "readable",
        parameters: LANES_THERE,
        doc: "Reading the lanes at the place cannot fault where the input does not.",
        run: |scope, arguments| scope.check_readable(arguments.lanes(0), arguments.place(1)),
    },
    Builtin {
        name: "aligned",
        parameters: LANES_THERE,
        doc: "The lanes are as aligned as their instruction needs.",
        run: |scope, arguments| scope.check_aligned(arguments.lanes(0), arguments.place(1)),
    },
    Builtin {
        name: "dword-aligned",
        parameters: LANES_THERE,
        doc: "The lanes start at a multiple of four bytes, and are as aligned as their instruction needs.",
        run: |scope, arguments| {
            let (lanes, place) = (arguments.lanes(0), arguments.place(1));
            Refusal::unless(scope.alignment(lanes.start(), place) >= 4, "is not known to lie in an aligned dword")?;
            scope.check_aligned(lanes, place)
        },
    },
    Builtin {
        name: BOUNDS_GUARD,
        parameters: &[Sort::Lanes],
        doc: "The buffer's range check treats the lanes as it did the narrow accesses, or bounds are relaxed.",
        run: |scope, arguments| scope.check_bounds(arguments.lanes(0)),
    },
    Builtin {
        name: "unswizzled",
        parameters: SOURCE,
        doc: "Consecutive offsets of the buffer are consecutive in memory: it is neither swizzled nor the stack.",
        run: |scope, _| {
            let source = &scope.group.source;
            Refusal::unless(
                !source.is_set(Field::Swz) && source.spaces != Spaces::PRIVATE,
                "is swizzled, so its dwords are not adjacent",
            )
        },
    },
    Builtin {
        name: "unwritten",
        parameters: HERE,
        doc: "The load reads global memory that the kernel has not written, which the scalar cache would miss.",
        run: |scope, arguments| {
            let flags = here(scope, arguments)?.memory_flags(scope.facts.function());
            let source = &scope.group.source;
            Refusal::unless(
                source.spaces == Spaces::GLOBAL && matches!(source.form.family, Family::Scalar | Family::Generic),
                "reads memory that the scalar unit cannot reach",
            )?;
            Refusal::unless(
                flags.has(MemFlags::INVARIANT.with(MemFlags::NO_CLOBBER)),
                "may follow a vector store, which the scalar cache does not see",
            )
        },
    },
    Builtin {
        name: "no-tfe",
        parameters: HERE,
        doc: "The access does not return a texture-fail status.",
        run: |scope, arguments| Refusal::unless(!here(scope, arguments)?.access.is_set(Field::Tfe), "has TFE set"),
    },
    Builtin {
        name: "no-lwe",
        parameters: HERE,
        doc: "The access does not return an LOD warning.",
        run: |scope, arguments| Refusal::unless(!here(scope, arguments)?.access.is_set(Field::Lwe), "has LWE set"),
    },
    Builtin {
        name: "channel-wise",
        parameters: SOURCE,
        doc: "Each dmask bit gives one channel of the result, unlike in gather4 and MSAA loads.",
        run: |scope, _| {
            Refusal::unless(
                scope.group.source.form.image != Some(ImageKind::Gather),
                "returns four values for its one dmask bit",
            )
        },
    },
    Builtin {
        name: "explicit-lod",
        parameters: SOURCE,
        doc: "The result does not depend on the other lanes of the quad.",
        run: |scope, _| {
            Refusal::unless(!scope.group.source.form.has_implicit_derivatives(), "takes derivatives from its quad")
        },
    },
];
