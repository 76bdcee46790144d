//! Extraction: from e-graphs and costs to a [`Plan`].
//!
//! A wide access is paid for once however many parts use it, which a tree extractor cannot
//! see. So each group becomes a weighted cover problem with an exact solver. Registers tie
//! the groups together: where a plan exceeds the budget, registers get a price and the
//! function is planned again.

mod budget;
mod candidates;
mod costs;
mod cover;
mod crowding;
mod doubt;
mod draw;
mod explored;
mod plan;
mod planned;
mod price;
mod rent;

pub use budget::{Forecast, RegisterPrices, Restraint};
pub use candidates::{Candidate, Choice, Instruction, Serve};
pub use costs::{CostTable, Costs};
pub use cover::{Cover, Offer, Problem};
pub use doubt::is_in_doubt;
pub use draw::Draw;
pub use plan::{Cheapest, Chooser, Plan, Settings, plan, plan_at};
pub use planned::{Planned, Served};
pub use price::Terms;
