//! Running the rules on one group.
//!
//! Bounds are counts and never times, so that the result is the same on every machine.

use std::mem::Discriminant;

use egg::{EGraph, ENodeOrVar, Id, Language, Searcher, Subst, Var};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::generators::Values;
use super::guards::Guard;
use super::rule::{Arguments, Binding, Call};
use super::{BOUNDS_GUARD, Node, Rule, RuleSet, Unit};
use crate::analysis::{Refusal, Role, Scope};
use crate::isa::Lanes;
use crate::mir::Point;

/// The most rounds of matching. The built-in rules need two.
pub const MAX_ITERATIONS: usize = 16;
/// The most e-nodes, per piece of the group. The built-in rules stay far below.
pub const MAX_NODES_PER_PIECE: usize = 4096;

/// A match that a guard refused.
#[derive(Clone, Copy, Debug)]
pub struct NearMiss {
    /// The piece that the rule matched, by its index in the group.
    pub piece: usize,
    /// The rule, by its index in the set.
    pub rule: usize,
    /// The guard.
    pub guard: &'static str,
    /// The lanes that the rule generated, if it did.
    pub lanes: Option<Lanes>,
    /// The place that it generated, if it did.
    pub place: Option<Point>,
    /// What the guard said.
    pub refusal: Refusal,
}

/// A group's e-graph after saturation.
#[derive(Debug)]
pub struct Saturated {
    /// The e-graph, rebuilt.
    pub graph: EGraph<Node, ()>,
    /// The e-class of each piece.
    pub roots: Vec<Id>,
    /// The refused matches, if they were asked for.
    pub near_misses: Vec<NearMiss>,
    /// Whether a range check refused a match.
    pub bounds_refused: bool,
    /// The rule that was still adding nodes when a bound was hit.
    pub runaway: Option<usize>,
    origins: FxHashMap<Node, usize>,
}

impl Saturated {
    /// The rule that put `node` into a piece's e-class, by its index in the set.
    pub fn origin(&self, node: &Node) -> Option<usize> {
        self.origins.get(node).copied()
    }

    /// The only node of a leaf's or an instruction's e-class.
    pub fn only(&self, class: Id) -> Node {
        self.graph[class].nodes[0]
    }
}

/// Applies `rules` to the group until nothing changes.
pub fn saturate(scope: &Scope, rules: &RuleSet, record_near_misses: bool) -> Saturated {
    thread_local! {
        static CLOCK: quanta::Clock = quanta::Clock::mock().0;
    }
    // egg times its rebuilds, and the real clock spends up to 200 ms calibrating itself.
    CLOCK.with(|clock| quanta::with_clock(clock, || Saturation::new(scope, record_near_misses).run(rules)))
}

struct Saturation<'r, 's, 'a> {
    scope: &'r Scope<'s, 'a>,
    record_near_misses: bool,
    out: Saturated,
    /// By piece, the operators that its e-class has gained since it was last searched.
    news: Vec<SmallVec<[Discriminant<Node>; 2]>>,
}

/// The variables of the match at hand, each with its e-class once it has one.
struct Slots {
    values: SmallVec<[Binding; 8]>,
    classes: SmallVec<[Option<Id>; 8]>,
}

impl Slots {
    fn class(&mut self, slot: usize, graph: &mut EGraph<Node, ()>) -> Id {
        *self.classes[slot].get_or_insert_with(|| {
            graph.add(match self.values[slot] {
                Binding::Source(unit) => Node::Source(unit),
                Binding::Lanes(lanes) => Node::Lanes(lanes),
                Binding::Place(place) => Node::Place(place),
                Binding::Value | Binding::Number(_) => {
                    unreachable!("values come from the pattern, and no operator takes a number")
                }
            })
        })
    }
}

/// The rule and the piece of the match at hand.
#[derive(Clone, Copy)]
struct Match<'r> {
    rule: &'r Rule,
    index: usize,
    piece: usize,
}

impl<'r, 's, 'a> Saturation<'r, 's, 'a> {
    fn new(scope: &'r Scope<'s, 'a>, record_near_misses: bool) -> Self {
        let group = scope.group;
        let mut graph = EGraph::default();
        let mut news = Vec::with_capacity(group.pieces.len());
        let root = |(index, piece): (usize, &crate::analysis::Piece)| {
            let site = group.site_of(piece);
            let unit = if site.is_uniform { Unit::Vector } else { Unit::Own };
            let operands =
                [Node::Source(unit), Node::Lanes(piece.lanes), Node::Place(site.here)].map(|leaf| graph.add(leaf));
            let mut wanted = graph.add(match group.role {
                Role::Load => Node::Load(operands),
                Role::Store => Node::Store(operands),
                Role::Address => Node::Address(operands),
            });
            if site.is_uniform {
                wanted = graph.add(Node::FirstLane([wanted]));
            }
            news.push(smallvec![graph[wanted].nodes[0].discriminant()]);
            let input = graph.add(Node::Input(index as u32));
            graph.union(wanted, input);
            wanted
        };
        let roots = group.pieces.iter().enumerate().map(root).collect();
        let out = Saturated {
            graph,
            roots,
            near_misses: Vec::new(),
            bounds_refused: false,
            runaway: None,
            origins: FxHashMap::default(),
        };
        Self { scope, record_near_misses, out, news }
    }

    fn run(mut self, rules: &RuleSet) -> Saturated {
        let (family, generation) = (self.scope.group.source.form.family, self.scope.facts.code.target.generation());
        let applies =
            |(_, rule): &(usize, &Rule)| rule.families.contains(&family) && rule.generations.contains(&generation);
        let rules: SmallVec<[_; 16]> = rules.rules().iter().enumerate().filter(applies).collect();
        let node_limit = MAX_NODES_PER_PIECE * self.out.roots.len();
        let mut last_to_change = None;
        for _ in 0..MAX_ITERATIONS {
            self.out.graph.rebuild();
            last_to_change = None;
            for (found, subst) in self.search(&rules) {
                let mut slots = Slots {
                    values: found.rule.bindings.as_slice().into(),
                    classes: smallvec![None; found.rule.bindings.len()],
                };
                for slot in 0..found.rule.pattern_variables {
                    let class = subst[Var::from_u32(slot as u32)];
                    slots.classes[slot] = Some(class);
                    slots.values[slot] = match self.out.only(class) {
                        Node::Source(unit) => Binding::Source(unit),
                        Node::Lanes(lanes) => Binding::Lanes(lanes),
                        Node::Place(place) => Binding::Place(place),
                        _ => Binding::Value,
                    };
                }
                let before = self.out.origins.len();
                self.generate(found, 0, &mut slots);
                if self.out.origins.len() > before {
                    last_to_change = Some(found.index);
                }
                if self.out.graph.total_size() > node_limit {
                    return self.finish(last_to_change);
                }
            }
            if last_to_change.is_none() {
                break;
            }
        }
        self.finish(last_to_change)
    }

    /// The matches of the rules whose root operator is new to a piece's e-class.
    fn search<'m>(&mut self, rules: &[(usize, &'m Rule)]) -> Vec<(Match<'m>, Subst)> {
        let mut matches = Vec::new();
        for (piece, (&root, news)) in self.out.roots.iter().zip(&mut self.news).enumerate() {
            let news = std::mem::take(news);
            for &(index, rule) in rules.iter().filter(|(_, rule)| news.contains(&rule.root_operator)) {
                let substs =
                    rule.pattern.search_eclass(&self.out.graph, root).into_iter().flat_map(|found| found.substs);
                matches.extend(substs.map(|subst| (Match { rule, index, piece }, subst)));
            }
        }
        matches
    }

    fn finish(mut self, runaway: Option<usize>) -> Saturated {
        if !self.out.graph.clean {
            self.out.graph.rebuild();
        }
        Saturated { runaway, ..self.out }
    }

    /// Tries every combination of the generators from number `next` on.
    fn generate(&mut self, found: Match, next: usize, slots: &mut Slots) {
        let matched = self.scope.group.pieces[found.piece].site;
        // A guard runs as soon as its arguments are known. A near miss should name them all.
        let level = |guard: &Call<Guard>| match self.record_near_misses {
            true => found.rule.generators.len(),
            false => found.rule.generators.iter().take_while(|(slot, _)| *slot <= guard.last_variable).count(),
        };
        let mut due = found.rule.guards.iter().filter(|guard| level(guard) == next);
        let refusal = |call: &Call<Guard>| {
            (call.builtin.run)(self.scope, Arguments { indices: &call.arguments, bindings: &slots.values, matched })
                .err()
        };
        if let Some((guard, refusal)) = due.find_map(|call| Some((call.builtin.name, refusal(call)?))) {
            return self.refuse(found, guard, refusal, &slots.values);
        }
        let Some((slot, call)) = found.rule.generators.get(next) else { return self.apply(found, slots) };
        let mut values = Values::new();
        (call.builtin.run.1)(
            self.scope,
            Arguments { indices: &call.arguments, bindings: &slots.values, matched },
            &mut values,
        );
        for value in values {
            (slots.values[*slot], slots.classes[*slot]) = (value, None);
            self.generate(found, next + 1, slots);
        }
    }

    fn apply(&mut self, found: Match, slots: &mut Slots) {
        let graph = &mut self.out.graph;
        let mut ids = SmallVec::<[Id; 12]>::new();
        for term in found.rule.result.iter() {
            ids.push(match term {
                ENodeOrVar::ENode(node) => graph.add(node.map_children(|child| ids[usize::from(child)])),
                ENodeOrVar::Var(variable) => slots.class(variable.as_u32().unwrap_or_default() as usize, graph),
            });
        }
        let result = ids[ids.len() - 1];
        let node = graph[result].nodes[0];
        if graph.union(self.out.roots[found.piece], result) {
            self.out.origins.insert(node, found.index);
            let news = &mut self.news[found.piece];
            if !news.contains(&node.discriminant()) {
                news.push(node.discriminant());
            }
        }
    }

    fn refuse(&mut self, found: Match, guard: &'static str, refusal: Refusal, bindings: &[Binding]) {
        self.out.bounds_refused |= guard == BOUNDS_GUARD;
        if self.record_near_misses {
            let generated = || bindings[found.rule.pattern_variables..].iter();
            let lanes =
                generated().find_map(|binding| if let Binding::Lanes(lanes) = binding { Some(*lanes) } else { None });
            let place =
                generated().find_map(|binding| if let Binding::Place(place) = binding { Some(*place) } else { None });
            self.out.near_misses.push(NearMiss { piece: found.piece, rule: found.index, guard, lanes, place, refusal });
        }
    }
}
