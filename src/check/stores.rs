//! Matching stores: in each block, the n-th write of a byte in one function is the n-th in the other.

use super::finding::{Checked, Failure};
use super::pairing::{Pair, Subject};
use super::side::{Model, Side, Value};
use super::terms::Fill;
use super::transfer::{Cells, Transfer};
use crate::mir::BlockId;

/// A dword, or where some store is narrower a byte, that a store writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    key: Key,
    transfer: u32,
    /// Its first byte in the store's data.
    position: u8,
}

/// The block, the shape of the base, whether the store is typed, and the cell.
type Key = (BlockId, u64, bool, i64);

fn free_stores<'s>(side: &'s Side) -> impl Iterator<Item = (usize, &'s Transfer)> {
    side.transfers.iter().enumerate().filter(|(_, transfer)| transfer.store && transfer.free)
}

fn pieces(model: &Model, side: &Side, size: u8) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (index, store) in free_stores(side) {
        let cells = store
            .cell_runs()
            .into_iter()
            .flat_map(|(first, count)| (first..first + i64::from(count)).step_by(size.into()));
        pieces.extend(cells.zip((0..).step_by(size.into())).map(|(cell, position)| Piece {
            key: (store.at.block, model.terms[store.place].shape, store.cells != Cells::Bytes, cell),
            transfer: index as u32,
            position,
        }));
    }
    pieces.sort_unstable();
    pieces
}

impl Pair<'_> {
    /// The stores that write common bytes, as indices of transfers. Their data become goals.
    pub fn match_stores(&mut self) -> Checked<Vec<[u32; 2]>> {
        let is_narrow = |(_, store): (usize, &Transfer)| store.cells == Cells::Bytes && store.lanes.count() < 4;
        let size = if free_stores(&self.before).chain(free_stores(&self.after)).any(is_narrow) { 1 } else { 4 };
        let (old, new) = (pieces(&self.model, &self.before, size), pieces(&self.model, &self.after, size));
        let mut matches = Vec::new();
        for index in 0..old.len().max(new.len()) {
            let (old, new) = match (old.get(index), new.get(index)) {
                (Some(old), Some(new)) if old.key == new.key => (old, new),
                (Some(lost), new) if new.is_none_or(|new| lost.key < new.key) => {
                    return Err(self.unmatched(lost, false));
                }
                (_, new) => {
                    return Err(
                        new.map_or_else(|| Failure::unknown("a store is unmatched"), |new| self.unmatched(new, true))
                    );
                }
            };
            let (first, second) =
                (&self.before.transfers[old.transfer as usize], &self.after.transfers[new.transfer as usize]);
            let (users, exec) = ([Some(first.inst), Some(second.inst)], first.at.state.exec);
            if exec != second.at.state.exec {
                return Err(Failure::refuted("the store has moved across a change of EXEC").at(users[0], users[1]));
            }
            let values =
                [data(&mut self.model, &self.before, old, size), data(&mut self.model, &self.after, new, size)];
            self.require(values, exec, users, Subject::StoredData)?;
            matches.push([old.transfer, new.transfer]);
        }
        matches.sort_unstable();
        matches.dedup();
        Ok(matches)
    }

    fn unmatched(&self, piece: &Piece, is_new: bool) -> Box<Failure> {
        let store = &(if is_new { &self.after } else { &self.before }).transfers[piece.transfer as usize];
        let byte = store.name_of(piece.key.3);
        if is_new {
            Failure::refuted(format!("the second function has one more store to {byte} of this base in this block"))
                .at(None, store.inst)
        } else {
            Failure::refuted(format!("the second function has one store less to {byte} of this base in this block"))
                .at(store.inst, None)
        }
    }
}

fn data(model: &mut Model, side: &Side, piece: &Piece, size: u8) -> Value {
    let position = usize::from(piece.position);
    let mut value = side.values[side.transfers[piece.transfer as usize].data as usize + position / 4];
    if size == 1 {
        value.term = model.terms.slice(value.term, position % 4..position % 4 + 1, Fill::Undef);
    }
    value
}
