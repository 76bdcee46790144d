//! Generators: the values that a rule's `for` clause tries. They propose; guards decide.

use smallvec::SmallVec;

use super::rule::{Arguments, Binding, Builtin};
use super::{Sort, Unit};
use crate::analysis::{Scope, Site, Window};
use crate::isa::{Family, Lanes};
use crate::mir::Point;

pub(super) type Values = SmallVec<[Binding; 8]>;

/// The sort that a generator yields, and its code.
#[derive(Clone, Debug)]
pub struct Generator(pub Sort, pub(super) fn(&Scope, Arguments, &mut Values));

const WANT_HERE: &[Sort] = &[Sort::Lanes, Sort::Place];

/// How a window relates to the access whose piece it holds.
struct Fit {
    padded: bool,
    /// It holds all wanted lanes of that access.
    whole: bool,
    /// The piece fills less than a register.
    narrow: bool,
    pair: bool,
    dwords: u32,
}

fn windows(scope: &Scope, arguments: Arguments, out: &mut Values, accept: fn(Fit) -> bool) {
    let (want, group) = (arguments.lanes(0), scope.group);
    let Some(index) = arguments.site_index(1, scope) else { return };
    let site = group.sites[index];
    let narrow = want.count() < 4 && group.source.form.element.is_none() && !matches!(want, Lanes::Channels(_));
    let holds_siblings = |window: &Window| {
        group.pieces.iter().filter(|piece| piece.site == index).all(|piece| window.lanes.contains(piece.lanes))
    };
    for window in scope.windows_around(want) {
        let whole = want == site.lanes || window.lanes.contains(site.lanes) || holds_siblings(window);
        let fit = Fit {
            padded: window.is_padded,
            whole,
            narrow,
            pair: matches!(window.lanes, Lanes::Pair { .. }),
            dwords: window.lanes.count() / 4,
        };
        if accept(fit) {
            out.push(Binding::Lanes(window.lanes));
        }
    }
}

fn places<'s, 'a, P>(
    scope: &Scope<'s, 'a>,
    arguments: Arguments,
    out: &mut Values,
    find: impl Fn(&Scope<'s, 'a>, Lanes, &Site) -> P,
) where
    P: IntoIterator<Item = Point>,
{
    if let Some(site) = arguments.site(1, scope) {
        out.extend(find(scope, arguments.lanes(0), site).into_iter().map(Binding::Place));
    }
}

/// Every generator.
pub static GENERATORS: &[Builtin<Generator>] = &[
    Builtin {
        name: "exact-ranges",
        parameters: WANT_HERE,
        doc: "Byte ranges around the access that hold only bytes which the input touches.",
        run: Generator(Sort::Lanes, |scope, arguments, out| {
            windows(scope, arguments, out, |fit| fit.whole && !(fit.padded || fit.narrow || fit.pair))
        }),
    },
    Builtin {
        name: "padded-ranges",
        parameters: WANT_HERE,
        doc: "Byte ranges around the access that have holes or a tail.",
        run: Generator(Sort::Lanes, |scope, arguments, out| {
            windows(scope, arguments, out, |fit| fit.whole && fit.padded && !(fit.narrow || fit.pair))
        }),
    },
    Builtin {
        name: "cutting-ranges",
        parameters: WANT_HERE,
        doc: "Byte ranges that hold these lanes of the access, but not all of its others.",
        run: Generator(Sort::Lanes, |scope, arguments, out| {
            if arguments.site(1, scope).is_some_and(|site| site.lanes != arguments.lanes(0)) {
                windows(scope, arguments, out, |fit| !(fit.whole || fit.pair));
            }
        }),
    },
    Builtin {
        name: "all-ranges",
        parameters: WANT_HERE,
        doc: "The exact, padded and cutting ranges together.",
        run: Generator(Sort::Lanes, |scope, arguments, out| {
            windows(scope, arguments, out, |fit| !(fit.narrow || fit.pair))
        }),
    },
    Builtin {
        name: "dwords-around",
        parameters: WANT_HERE,
        doc: "For a byte or a short, the ranges of whole dwords around it. Vector ranges have no dword to spare.",
        run: Generator(Sort::Lanes, |scope, arguments, out| match scope.group.source.form.family {
            Family::Scalar => windows(scope, arguments, out, |fit| fit.narrow),
            _ => windows(scope, arguments, out, |fit| fit.narrow && !fit.pair && (fit.dwords == 1 || !fit.padded)),
        }),
    },
    Builtin {
        name: "if-narrow",
        parameters: &[Sort::Lanes],
        doc: "The lanes themselves, if they are one or two bytes.",
        run: Generator(Sort::Lanes, |_, arguments, out| {
            out.extend(
                Some(arguments.lanes(0))
                    .filter(|lanes| matches!(lanes, Lanes::Bytes { len: 1 | 2, .. }))
                    .map(Binding::Lanes),
            );
        }),
    },
    Builtin {
        name: "dmask-unions",
        parameters: WANT_HERE,
        doc: "The unions of wanted channels that hold the access's own.",
        run: Generator(Sort::Lanes, |scope, arguments, out| windows(scope, arguments, out, |fit| fit.whole)),
    },
    Builtin {
        name: "offset-pairs",
        parameters: WANT_HERE,
        doc: "The access paired with a nearby one of its size, for read2 and write2.",
        run: Generator(Sort::Lanes, |scope, arguments, out| {
            windows(scope, arguments, out, |fit| fit.pair && fit.whole && !fit.narrow)
        }),
    },
    Builtin {
        name: "reaches",
        parameters: WANT_HERE,
        doc: "For an address, the bytes that a base register could reach with its immediate.",
        run: Generator(Sort::Lanes, |scope, arguments, out| windows(scope, arguments, out, |_| true)),
    },
    Builtin {
        name: "shifted",
        parameters: &[Sort::Lanes, Sort::Number],
        doc: "The same range, this many bytes higher.",
        run: Generator(Sort::Lanes, |_, arguments, out| {
            out.push(Binding::Lanes(arguments.lanes(0).shifted(arguments.number(1))))
        }),
    },
    Builtin {
        name: "places-in-block",
        parameters: WANT_HERE,
        doc: "Places in the access's block, above and below it, where it can meet others within the lanes.",
        run: Generator(Sort::Place, |scope, arguments, out| places(scope, arguments, out, Scope::places_in_block)),
    },
    Builtin {
        name: "dominating-places",
        parameters: WANT_HERE,
        doc: "Such places in dominating blocks. They lie in no other loop.",
        run: Generator(Sort::Place, |scope, arguments, out| places(scope, arguments, out, Scope::dominating_places)),
    },
    Builtin {
        name: "places-in-branch",
        parameters: WANT_HERE,
        doc: "Places in the one branch that holds every use of the load. They lie in the load's own loop.",
        run: Generator(Sort::Place, |scope, arguments, out| places(scope, arguments, out, Scope::places_in_arm)),
    },
    Builtin {
        name: "scalar-source",
        parameters: &[Sort::Source],
        doc: "For a vector source with a uniform address, the scalar source of the same bytes.",
        run: Generator(Sort::Source, |_, arguments, out| {
            out.extend((arguments.unit(0) == Unit::Vector).then_some(Binding::Source(Unit::Own)))
        }),
    },
    Builtin {
        name: "vector-source",
        parameters: &[Sort::Source],
        doc: "For a uniform generic load, the vector source of the same bytes.",
        run: Generator(Sort::Source, |scope, arguments, out| {
            out.extend(
                (arguments.unit(0) == Unit::Own && scope.group.source.form.family == Family::Generic)
                    .then_some(Binding::Source(Unit::Vector)),
            );
        }),
    },
];
