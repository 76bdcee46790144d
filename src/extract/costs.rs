//! The cost tables: data in `rewrites/costs.toml`, one table per generation.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Diagnostic, Span};

/// The newest version of the file format.
const FORMAT: u32 = 1;
/// Sums of such numbers cannot overflow.
const MAX_COST: u32 = 1_000_000;
const TABLES: [&str; 8] = ["all", "gfx6", "gfx7", "gfx8", "gfx9", "gfx10", "gfx11", "gfx12"];

macro_rules! cost_table {
    ($($(#[$doc:meta])* $key:ident,)*) => {
        /// The costs of one generation. `rewrites/costs.toml` gives the reason for each.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct CostTable {
            $($(#[$doc])* pub $key: u32,)*
        }

        impl CostTable {
            const KEYS: &[&str] = &[$(stringify!($key)),*];

            fn entry(&mut self, key: &str) -> Option<&mut u32> {
                match key {
                    $(stringify!($key) => Some(&mut self.$key),)*
                    _ => None,
                }
            }
        }
    };
}

cost_table! {
    /// Issuing a scalar load.
    scalar_issue,
    /// Each dword that it fetches.
    scalar_dword,
    /// Issuing a buffer, global, flat or scratch access.
    vector_issue,
    /// Each VGPR that a vector, LDS or image access moves.
    vector_dword,
    /// Issuing an LDS access.
    lds_issue,
    /// Issuing an image read.
    image_issue,
    /// An ALU instruction or a copy that stays.
    alu,
    /// Keeping a generic load that cannot be selected.
    unselectable,
    /// The factor of each enclosing loop, in percent.
    loop_percent,
    /// The discount of each enclosing branch on an image read, in percent.
    branch_percent,
    /// SGPRs kept free below the count at which llc spills.
    spill_margin,
    /// SGPRs kept free below the count at which a wave is lost.
    occupancy_margin,
    /// VGPRs kept free below the limit.
    vgpr_margin,
    /// Registers beyond the limit that may be used all the same; for experiments.
    extra_registers,
    /// The most partial covers that the solver keeps at a time.
    search_width,
}

/// The tables of all generations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Costs([CostTable; 7]);

impl Default for Costs {
    fn default() -> Self {
        static BUILTIN: LazyLock<Costs> = LazyLock::new(|| {
            let costs = Costs(Default::default()).with_file(include_str!("../../rewrites/costs.toml"));
            costs.unwrap_or_else(|error| panic!("the built-in cost table is broken: {error}"))
        });
        BUILTIN.clone()
    }
}

fn span<T>(item: &Spanned<T>) -> Span {
    Span::new(item.span().start, item.span().end)
}

fn number(value: &Spanned<DeValue>) -> Result<u32, Diagnostic> {
    let number =
        value.get_ref().as_integer().and_then(|integer| u32::from_str_radix(integer.as_str(), integer.radix()).ok());
    number
        .filter(|&number| number <= MAX_COST)
        .ok_or_else(|| Diagnostic::error(span(value), format!("expected a whole number from 0 to {MAX_COST}")))
}

impl Costs {
    /// The table of a generation from 6 to 12.
    pub fn table(&self, generation: u8) -> &CostTable {
        &self.0[usize::from(generation - 6)]
    }

    /// These costs with the keys that `text` names overridden. The error points into `text`.
    pub fn with_file(mut self, text: &str) -> Result<Self, Diagnostic> {
        let root = DeTable::parse(text)
            .map_err(|error| Diagnostic::error(error.span().map(|at| Span::new(at.start, at.end)), error.message()))?;
        let mut tables = BTreeMap::new();
        for (name, value) in root.get_ref() {
            let word = name.get_ref().as_ref();
            match (TABLES.iter().position(|&table| table == word), value.get_ref().as_table()) {
                (Some(position), Some(table)) => _ = tables.insert(position, table),
                _ if word == "format" && number(value)? == FORMAT => {}
                _ if word == "format" => {
                    return Err(Diagnostic::error(
                        span(value),
                        format!("this egmerge reads cost tables of format {FORMAT}"),
                    ));
                }
                _ if CostTable::KEYS.contains(&word) => {
                    return Err(Diagnostic::error(span(name), format!("`{word}` belongs in a table such as [all]")));
                }
                _ => {
                    return Err(Diagnostic::error(span(name), format!("`{word}` is no table of costs"))
                        .with_choices(word, TABLES));
                }
            }
        }
        for (position, entries) in tables {
            for table in if position == 0 { &mut self.0[..] } else { &mut self.0[position - 1..position] } {
                for (key, value) in entries {
                    let word = key.get_ref().as_ref();
                    let unknown = || {
                        Diagnostic::error(span(key), format!("unknown cost `{word}`"))
                            .with_choices(word, CostTable::KEYS.iter().copied())
                    };
                    *table.entry(word).ok_or_else(unknown)? = number(value)?;
                }
            }
        }
        Ok(self)
    }
}
