//! Stock llc against the plugin, summed up in the style of Mesa's shader-db.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;

use super::{Measured, Metric};

/// How many functions the text names.
const WORST_SHOWN: usize = 10;

/// One function, compiled both ways.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionPair {
    /// The file that defines it.
    pub file: String,
    /// Its name.
    pub name: String,
    /// Whether it loses occupancy or gains spills.
    pub harmed: bool,
    /// Its counts with stock llc.
    pub stock: Measured,
    /// Its counts with the plugin.
    pub egmerge: Measured,
}

impl FunctionPair {
    /// Pairs the functions of one file. They must be the same, and be launched in the same way.
    pub fn of_file(file: &str, stock: Vec<Measured>, egmerge: Vec<Measured>) -> Result<Vec<Self>, String> {
        if !stock.iter().map(|function| &function.name).eq(egmerge.iter().map(|function| &function.name)) {
            return Err("the plugin changed the list of functions".into());
        }
        let pair = |(stock, egmerge): (Measured, Measured)| {
            if let Some((old, new)) = stock.interface.iter().zip(&egmerge.interface).find(|(old, new)| old != new) {
                return Err(format!("the interface of {} changed from `{old}` to `{new}`", stock.name));
            }
            let harmed = egmerge.is_harmed_against(&stock);
            Ok(Self { file: file.into(), name: stock.name.clone(), harmed, stock, egmerge })
        };
        stock.into_iter().zip(egmerge).map(pair).collect()
    }

    /// By how much `metric` got worse; negative if it got better.
    fn loss(&self, metric: Metric) -> i64 {
        let growth = self.egmerge[metric] as i64 - self.stock[metric] as i64;
        if metric == Metric::Occupancy { -growth } else { growth }
    }
}

/// A file that could not be compared.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// Its path.
    pub file: String,
    /// Why.
    pub error: String,
}

/// One metric over all functions.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// The sum with stock llc.
    pub stock: u64,
    /// The sum with the plugin.
    pub egmerge: u64,
    /// How many functions got better.
    pub helped: usize,
    /// How many got worse.
    pub hurt: usize,
}

/// The result of `egmerge compare`.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// How many files were compared.
    pub files: usize,
    /// The totals, by metric.
    #[serde(serialize_with = "by_key")]
    pub totals: Vec<Row>,
    /// How many functions lose occupancy or gain spills.
    pub harmed: usize,
    /// The files that were left out.
    pub failures: Vec<Failure>,
    /// Every function.
    pub functions: Vec<FunctionPair>,
}

fn by_key<S: serde::Serializer>(rows: &[Row], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(Metric::ALL.iter().map(|&(_, key, _)| key).zip(rows))
}

impl Comparison {
    /// Sums up the result of each file.
    pub fn new(files: Vec<Result<Vec<FunctionPair>, Failure>>) -> Self {
        let failures: Vec<Failure> = files.iter().filter_map(|file| file.as_ref().err().cloned()).collect();
        let compared = files.len() - failures.len();
        let functions: Vec<FunctionPair> = files.into_iter().flatten().flatten().collect();
        let row = |&(metric, ..): &(Metric, &str, &str)| Row {
            stock: functions.iter().map(|function| function.stock[metric]).sum(),
            egmerge: functions.iter().map(|function| function.egmerge[metric]).sum(),
            helped: functions.iter().filter(|function| function.loss(metric) < 0).count(),
            hurt: functions.iter().filter(|function| function.loss(metric) > 0).count(),
        };
        let totals = Metric::ALL.iter().map(row).collect();
        let harmed = functions.iter().filter(|function| function.harmed).count();
        Self { files: compared, totals, harmed, failures, functions }
    }

    /// Whether a function is harmed, or a total of memory instructions rose.
    pub fn has_regression(&self) -> bool {
        let rose = |metric: Metric| self.totals[metric as usize].egmerge > self.totals[metric as usize].stock;
        self.harmed > 0 || [Metric::ScalarLoads, Metric::VectorMemory, Metric::Lds].into_iter().any(rose)
    }

    fn write_worst(&self, out: &mut fmt::Formatter) -> fmt::Result {
        use Metric::{Instructions, Lds, Occupancy, ScalarLoads, SgprSpills, VectorMemory, VgprSpills};
        const BY_WEIGHT: [Metric; 7] =
            [Occupancy, VgprSpills, SgprSpills, VectorMemory, ScalarLoads, Lds, Instructions];
        let losses = |function: &FunctionPair| BY_WEIGHT.map(|metric| function.loss(metric).max(0));
        let mut worst: Vec<_> = self.functions.iter().filter(|function| losses(function) != [0; 7]).collect();
        worst.sort_by_key(|function| Reverse(losses(function)));
        if !worst.is_empty() {
            writeln!(out, "\nWorst functions:")?;
        }
        worst.iter().take(WORST_SHOWN).try_for_each(|function| {
            let change = |metric: Metric| {
                format!("{} {} -> {}", Metric::ALL[metric as usize].2, function.stock[metric], function.egmerge[metric])
            };
            let changes: Vec<String> =
                BY_WEIGHT.into_iter().filter(|&metric| function.loss(metric) > 0).map(change).collect();
            writeln!(out, "  {}: {}: {}", function.file, function.name, changes.join(", "))
        })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let functions = self.functions.len();
        writeln!(
            out,
            "Static counts. Files: {}, failed: {}, functions: {functions}\n",
            self.files,
            self.failures.len()
        )?;
        writeln!(out, "{:26} {:>10} {:>10} {:>8} {:>7} {:>7}", "", "stock llc", "egmerge", "change", "helped", "hurt")?;
        for ((_, _, label), Row { stock, egmerge, helped, hurt }) in Metric::ALL.iter().zip(&self.totals) {
            let change = match stock {
                0 => "-".into(),
                _ => format!("{:+.2}%", 100.0 * (*egmerge as f64 / *stock as f64 - 1.0)),
            };
            writeln!(out, "{label:26} {stock:>10} {egmerge:>10} {change:>8} {helped:>7} {hurt:>7}")?;
        }
        let share = 100.0 * self.harmed as f64 / functions.max(1) as f64;
        writeln!(out, "\nFunctions that lose occupancy or gain spills: {} ({share:.2}%)", self.harmed)?;
        self.write_worst(out)
    }
}
