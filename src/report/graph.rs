//! Saturated e-graphs, in the egraph-serialize format and in Graphviz's.
//!
//! The groups' graphs stand side by side in one file. An instruction carries its cost and a
//! `part` that of its glue, so the cheapest DAG is close to the cheapest cover. A tree
//! extractor pays for a shared instruction many times.

use std::fmt::{self, Write};

use egg::{Id, Language};
use egraph_serialize::{ClassData, ClassId, Cost};
use rustc_hash::FxHashMap;
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::listing::Listing;
use super::model::{Group, Report};
use crate::egraph::{Node, RuleSet};
use crate::extract::{Choice, Cover};

/// The cost of an instruction that is legal but cannot be written down, or serve a piece.
const UNUSABLE: u64 = 1_000_000_000;

/// One group's e-graph. Classes are numbered from 0.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    classes: Vec<Class>,
    roots: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Class {
    sort: &'static str,
    nodes: Vec<GraphNode>,
}

#[derive(Clone, Debug)]
struct GraphNode {
    label: String,
    children: smallvec::SmallVec<[u32; 3]>,
    cost: u64,
    rule: Option<usize>,
    is_chosen: bool,
}

impl Graph {
    pub fn of(listing: Listing, choice: &Choice, cover: &Cover) -> Self {
        let (saturated, group) = (choice.saturated, choice.scope.group);
        let graph = &saturated.graph;
        let numbers: FxHashMap<Id, u32> = graph.classes().zip(0..).map(|(class, number)| (class.id, number)).collect();
        let pieces: FxHashMap<Id, usize> =
            saturated.roots.iter().zip(0..).map(|(&root, piece)| (graph.find(root), piece)).collect();
        let candidates = choice.candidates.iter().zip(0..).filter_map(|(candidate, index)| {
            candidate.instruction.as_ref().map(|new| ((new.unit, new.lanes, new.place), index))
        });
        let candidates: FxHashMap<_, usize> = candidates.collect();
        let candidate_of = |class: Id| {
            let operands: [Id; 3] = saturated.only(class).children().try_into().ok()?;
            let [Node::Source(unit), Node::Lanes(lanes), Node::Place(place)] = operands.map(|id| saturated.only(id))
            else {
                return None;
            };
            candidates.get(&(unit, lanes, place)).copied()
        };
        // The cost of a node, and whether the cover uses it.
        let price = |class: Id, node: &Node| {
            let piece = pieces.get(&class).copied();
            match (node, piece) {
                (Node::Source(_) | Node::Lanes(_) | Node::Place(_), _) => Some((0, false)),
                (Node::Read(_) | Node::Write(_) | Node::Base(_), _) => candidate_of(class)
                    .map(|index| (choice.candidates[index].terms.total(), cover.assignment.contains(&index))),
                (&Node::Part([instruction, ..]), _) => {
                    let index = candidate_of(instruction)?;
                    let serve = choice.candidates[index]
                        .serves
                        .iter()
                        .find(|serve| piece.is_none_or(|own| own == serve.piece))?;
                    Some((serve.terms.total(), cover.assignment[serve.piece] == index))
                }
                (Node::FirstLane(_), _) => Some((0, false)),
                (_, Some(piece)) => {
                    // The pieces of one input instruction share its cost.
                    let site = group.pieces[piece].site;
                    let kept = &choice.candidates[site];
                    let is_chosen = matches!(node, Node::Input(_)) && cover.assignment[piece] == site;
                    Some((kept.terms.total() / kept.serves.len() as u64, is_chosen))
                }
                (_, None) => None,
            }
        };
        let describe = |class: Id, node: &Node| {
            let label = match *node {
                Node::Input(piece) => {
                    format!("input line {}", listing.line(group.site_of(&group.pieces[piece as usize]).access.inst))
                }
                Node::Place(point) => format!("line {}", listing.line_after(point)),
                _ => node.to_string(),
            };
            let (cost, is_chosen) = price(class, node).unwrap_or((UNUSABLE, false));
            let children = node.children().iter().map(|&child| numbers[&graph.find(child)]).collect();
            GraphNode { label, children, cost, rule: saturated.origin(node), is_chosen }
        };
        let classes = graph.classes().map(|class| Class {
            sort: match class.nodes[0] {
                Node::Source(_) => "source",
                Node::Lanes(_) => "lanes",
                Node::Place(_) => "place",
                Node::Read(_) | Node::Write(_) | Node::Base(_) => "instruction",
                _ => "value",
            },
            nodes: class.nodes.iter().map(|node| describe(class.id, node)).collect(),
        });
        let roots = saturated.roots.iter().map(|&root| numbers[&graph.find(root)] as usize).collect();
        Self { classes: classes.collect(), roots }
    }
}

/// The e-graphs of a report in the egraph-serialize format. It is written entry by entry,
/// because that crate's own graph takes several times the memory of the text.
struct Serialized<'r>(&'r Report);

/// A map that is never built.
struct Entries<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Entries<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

impl Serialize for Serialized<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let groups = self.0.functions.iter().flat_map(|function| &function.groups);
        let classes = groups.clone().flat_map(|Group { id, graph, .. }| {
            graph
                .classes
                .iter()
                .enumerate()
                .map(move |(number, class)| (id, ClassId::from(format!("{id}.{number}")), class))
        });
        let nodes = classes.clone().flat_map(|(group_id, eclass, class)| {
            class.nodes.iter().enumerate().map(move |(index, node)| {
                let node = egraph_serialize::Node {
                    op: node.label.clone(),
                    children: node.children.iter().map(|child| format!("{group_id}.{child}.0").into()).collect(),
                    eclass: eclass.clone(),
                    cost: Cost::new(node.cost as f64).unwrap_or_default(),
                    subsumed: node.cost == UNUSABLE,
                };
                (format!("{eclass}.{index}"), node)
            })
        });
        let sorts = classes
            .map(|(_, eclass, class)| (eclass, ClassData { typ: Some(class.sort.into()), extra: Default::default() }));
        let roots =
            groups.flat_map(|Group { id, graph, .. }| graph.roots.iter().map(move |root| format!("{id}.{root}")));
        let mut fields = serializer.serialize_struct("EGraph", 3)?;
        fields.serialize_field("nodes", &Entries(nodes))?;
        fields.serialize_field("root_eclasses", &roots.collect::<Vec<_>>())?;
        fields.serialize_field("class_data", &Entries(sorts))?;
        fields.end()
    }
}

impl Report {
    /// The e-graphs of all groups as one, in the egraph-serialize format. Ids start with their group's.
    pub fn egraph(&self) -> impl Serialize + '_ {
        Serialized(self)
    }

    /// The same graphs for Graphviz. Leaves are written into their parents, and the chosen plan is filled.
    pub fn dot(&self, rules: &RuleSet) -> String {
        let mut out =
            String::from("digraph egraph {\n  compound=true; rankdir=LR; node [shape=box, fontname=monospace];\n");
        for function in &self.functions {
            for group in &function.groups {
                let _ = write_cluster(
                    &mut out,
                    &format!("{}: {} ({})", function.name, group.title(), group.id),
                    group,
                    rules,
                );
            }
        }
        out + "}\n"
    }
}

/// `text` as a Graphviz string in which no escape or entity has a meaning.
fn quoted(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    format!("\"{}\"", text.replace(char::is_control, "\u{fffd}"))
}

fn write_cluster(out: &mut String, title: &str, group: &Group, rules: &RuleSet) -> fmt::Result {
    let (id, classes) = (&group.id, &group.graph.classes);
    let leaf = |class: usize| {
        Some(&classes[class].nodes[0].label).filter(|_| !matches!(classes[class].sort, "value" | "instruction"))
    };
    let mut edges = String::new();
    writeln!(out, "  subgraph cluster_{id} {{\n    label={};", quoted(title))?;
    for (number, class) in classes.iter().enumerate().filter(|&(number, _)| leaf(number).is_none()) {
        writeln!(out, "    subgraph cluster_{id}_{number} {{\n      label=\"\"; style=\"dashed,rounded\";")?;
        for (index, node) in class.nodes.iter().enumerate() {
            let mut label = node.label.clone();
            for &child in &node.children {
                match leaf(child as usize) {
                    Some(text) => write!(label, " [{text}]")?,
                    None => {
                        writeln!(edges, "    n{id}_{number}_{index} -> n{id}_{child}_0 [lhead=cluster_{id}_{child}];")?
                    }
                }
            }
            match (node.rule, node.cost) {
                (Some(rule), _) => write!(label, "\n{}", rules.rules()[rule].name)?,
                (None, UNUSABLE) => label.push_str("\nunusable"),
                (None, cost) => write!(label, "\ncost {cost}")?,
            }
            let fill = if node.is_chosen { ", style=filled, fillcolor=lightblue" } else { "" };
            writeln!(out, "      n{id}_{number}_{index} [label={}{fill}];", quoted(&label))?;
        }
        out.push_str("    }\n");
    }
    writeln!(out, "{edges}  }}")
}
