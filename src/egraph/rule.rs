//! Rules, and the set that a run uses.

use std::sync::{Arc, LazyLock};

use egg::{Pattern, PatternAst};
use smallvec::SmallVec;

use super::generators::Generator;
use super::guards::Guard;
use super::{Node, Sort, Unit};
use crate::analysis::{Scope, Site};
use crate::diagnostic::{Diagnostic, Span};
use crate::isa::{Family, Lanes};
use crate::mir::Point;

/// The files that the binary embeds.
const BUILTIN_FILES: [(&str, &str); 6] = [
    ("scalar.rules", include_str!("../../rewrites/scalar.rules")),
    ("image.rules", include_str!("../../rewrites/image.rules")),
    ("extend.rules", include_str!("../../rewrites/extend.rules")),
    ("buffer.rules", include_str!("../../rewrites/buffer.rules")),
    ("global.rules", include_str!("../../rewrites/global.rules")),
    ("lds.rules", include_str!("../../rewrites/lds.rules")),
];

/// A generator or a guard that rules can call.
#[derive(Debug)]
pub struct Builtin<F> {
    /// Its name in rule files.
    pub name: &'static str,
    /// The sorts of its arguments.
    pub parameters: &'static [Sort],
    /// What it yields or requires.
    pub doc: &'static str,
    pub(super) run: F,
}

/// The value of a variable or a literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    /// An e-class that is no leaf.
    Value,
    Source(Unit),
    Lanes(Lanes),
    Place(Point),
    Number(i64),
}

/// The arguments of a call. Their sorts were checked when the rule was loaded.
#[derive(Clone, Copy)]
pub struct Arguments<'r> {
    pub(super) indices: &'r [usize],
    pub(super) bindings: &'r [Binding],
    /// The access whose piece was matched, by its index. Most places are its own.
    pub(super) matched: usize,
}

macro_rules! accessor {
    ($name:ident, $variant:ident, $type:ty) => {
        pub(super) fn $name(self, position: usize) -> $type {
            match self.bindings[self.indices[position]] {
                Binding::$variant(value) => value,
                other => unreachable!("{other:?} passed the sort check"),
            }
        }
    };
}

impl Arguments<'_> {
    accessor!(unit, Source, Unit);
    accessor!(lanes, Lanes, Lanes);
    accessor!(place, Place, Point);
    accessor!(number, Number, i64);

    /// The access that stands at a place.
    pub(super) fn site<'s, 'a>(self, position: usize, scope: &Scope<'s, 'a>) -> Option<&'s Site<'a>> {
        Some(scope.group.sites[self.site_index(position, scope)?])
    }

    pub(super) fn site_index(self, position: usize, scope: &Scope) -> Option<usize> {
        let place = self.place(position);
        if scope.group.sites[self.matched].here == place { Some(self.matched) } else { scope.group.site_index(place) }
    }
}

/// A call, whose arguments are indices into the rule's bindings.
#[derive(Clone, Debug)]
pub(super) struct Call<F: 'static> {
    pub builtin: &'static Builtin<F>,
    pub arguments: SmallVec<[usize; 3]>,
    /// The slot of the argument that is bound last.
    pub last_variable: usize,
}

/// One conditional rewrite.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Its name, as in logs, errors and reports.
    pub name: String,
    /// What it does.
    pub doc: String,
    /// The file that it came from.
    pub file: String,
    /// Where its name stands there.
    pub span: Span,
    /// The families that it applies to.
    pub families: Vec<Family>,
    /// The generations that it applies to.
    pub generations: std::ops::RangeInclusive<u8>,
    pub(super) pattern: Pattern<Node>,
    pub(super) root_operator: std::mem::Discriminant<Node>,
    pub(super) result: PatternAst<Node>,
    /// One slot per variable and literal. The pattern's variables come first.
    pub(super) bindings: Vec<Binding>,
    pub(super) pattern_variables: usize,
    /// Each with the slot that it fills.
    pub(super) generators: Vec<(usize, Call<Generator>)>,
    pub(super) guards: Vec<Call<Guard>>,
}

impl Rule {
    /// The names of its guards, in order.
    pub fn guard_names(&self) -> Vec<&'static str> {
        self.guards.iter().map(|guard| guard.builtin.name).collect()
    }
}

/// The rules of a run.
#[derive(Clone, Debug)]
pub struct RuleSet(Arc<Vec<Rule>>);

impl Default for RuleSet {
    fn default() -> Self {
        Self::builtin()
    }
}

impl RuleSet {
    /// The rules in `rewrites/`.
    pub fn builtin() -> Self {
        static BUILTIN: LazyLock<RuleSet> = LazyLock::new(|| {
            let mut rules = RuleSet::empty();
            for (name, text) in BUILTIN_FILES {
                rules
                    .add_file(name, text)
                    .unwrap_or_else(|error| panic!("the built-in file {name} is broken: {error}"));
            }
            rules
        });
        BUILTIN.clone()
    }

    /// No rules, so that nothing changes.
    pub fn empty() -> Self {
        Self(Arc::default())
    }

    /// Adds the rules in `text`. The error points into that text.
    pub fn add_file(&mut self, name: &str, text: &str) -> Result<(), Diagnostic> {
        for rule in super::parse::rules(name, text)? {
            if let Some(other) = self.0.iter().find(|other| other.name == rule.name) {
                let error =
                    Diagnostic::error(rule.span, format!("{} already has a rule called `{}`", other.file, rule.name));
                return Err(error.with_help("rename it, or replace the built-in rules with --no-default-rules"));
            }
            Arc::make_mut(&mut self.0).push(rule);
        }
        Ok(())
    }

    /// The rules, in the order in which they were added.
    pub fn rules(&self) -> &[Rule] {
        &self.0
    }

    /// The set less the rule called `name`.
    #[must_use]
    pub fn without_rule(&self, name: &str) -> Self {
        Self(Arc::new(self.0.iter().filter(|rule| rule.name != name).cloned().collect()))
    }

    /// The set with one guard of one rule dropped, which makes it unsound. Tests use this to
    /// show that the guard is needed.
    #[must_use]
    pub fn without_guard(&self, rule: &str, guard: &str) -> Self {
        let mut rules = self.0.to_vec();
        for rule in rules.iter_mut().filter(|other| other.name == rule) {
            rule.guards.retain(|call| call.builtin.name != guard);
        }
        Self(Arc::new(rules))
    }
}
