//! The e-nodes.

use std::fmt;

use egg::{Id, Language};

use crate::isa::Lanes;
use crate::mir::Point;

/// Which unit a source is reached through. An e-graph holds one group, and so one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// The group's own instruction form.
    Own,
    /// The vector form that reads the same bytes as a scalar source.
    Vector,
}

/// An e-node. What the program asks for (`Load`, `Store`, `Address`) is kept apart from the
/// instructions that can supply it (`Read`, `Write`, `Base`), so that only the former are
/// ever made equal and no access inherits the places of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    /// `(load SOURCE LANES PLACE)`: the value that the program wants there.
    Load([Id; 3]),
    /// `(store SOURCE LANES PLACE)`: the write that the program makes there.
    Store([Id; 3]),
    /// `(address SOURCE LANES PLACE)`: the address that the access there needs.
    Address([Id; 3]),
    /// `(read SOURCE LANES PLACE)`: a load instruction.
    Read([Id; 3]),
    /// `(write SOURCE LANES PLACE)`: a store instruction.
    Write([Id; 3]),
    /// `(base SOURCE LANES PLACE)`: a base register whose immediates reach the lanes.
    Base([Id; 3]),
    /// `(part INSTRUCTION LANES PLACE)`: these lanes of it, extended as the access at the
    /// place extends them.
    Part([Id; 3]),
    /// `(firstlane VALUE)`: what the first active lane holds.
    FirstLane([Id; 1]),
    /// A piece of the group, by index, as the input instruction supplies it.
    Input(u32),
    /// A source.
    Source(Unit),
    /// A byte range, a pair of ranges or a dmask.
    Lanes(Lanes),
    /// A point in the function.
    Place(Point),
}

/// The type of a variable or an argument in a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// What the program asks for.
    Value,
    /// A `read`, `write` or `base`.
    Instruction,
    /// A source.
    Source,
    /// Lanes.
    Lanes,
    /// A place.
    Place,
    /// An integer literal.
    Number,
}

impl fmt::Display for Sort {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["a value", "an instruction", "a source", "lanes", "a place", "a number"][*self as usize])
    }
}

const ACCESS: &[Sort] = &[Sort::Source, Sort::Lanes, Sort::Place];

/// The operators of rule patterns: name, a node with placeholder children, its sort, theirs.
pub(super) fn operators() -> [(&'static str, Node, Sort, &'static [Sort]); 8] {
    let id = Id::from(0);
    [
        ("load", Node::Load([id; 3]), Sort::Value, ACCESS),
        ("store", Node::Store([id; 3]), Sort::Value, ACCESS),
        ("address", Node::Address([id; 3]), Sort::Value, ACCESS),
        ("read", Node::Read([id; 3]), Sort::Instruction, ACCESS),
        ("write", Node::Write([id; 3]), Sort::Instruction, ACCESS),
        ("base", Node::Base([id; 3]), Sort::Instruction, ACCESS),
        ("part", Node::Part([id; 3]), Sort::Value, &[Sort::Instruction, Sort::Lanes, Sort::Place]),
        ("firstlane", Node::FirstLane([id]), Sort::Value, &[Sort::Value]),
    ]
}

macro_rules! children {
    ($node:expr, $none:expr) => {
        match $node {
            Node::Load(ids)
            | Node::Store(ids)
            | Node::Address(ids)
            | Node::Read(ids)
            | Node::Write(ids)
            | Node::Base(ids)
            | Node::Part(ids) => ids,
            Node::FirstLane(ids) => ids,
            Node::Input(_) | Node::Source(_) | Node::Lanes(_) | Node::Place(_) => $none,
        }
    };
}

impl Language for Node {
    type Discriminant = std::mem::Discriminant<Self>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(self)
    }

    fn matches(&self, other: &Self) -> bool {
        if self.is_leaf() { self == other } else { self.discriminant() == other.discriminant() }
    }

    fn children(&self) -> &[Id] {
        children!(self, &[])
    }

    fn children_mut(&mut self) -> &mut [Id] {
        children!(self, &mut [])
    }
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Input(piece) => write!(out, "input {piece}"),
            Self::Source(Unit::Own) => out.write_str("source"),
            Self::Source(Unit::Vector) => out.write_str("vector source"),
            Self::Lanes(lanes) => lanes.fmt(out),
            Self::Place(point) => write!(out, "place {}", point.next),
            _ => {
                out.write_str(operators().iter().find(|(_, node, ..)| node.matches(self)).map_or("", |(name, ..)| name))
            }
        }
    }
}
