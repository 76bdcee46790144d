//! The reader of rule files. It checks names, arities and sorts, so a loaded rule cannot fail.

use egg::{ENodeOrVar, Id, Language, Pattern, PatternAst, Var};
use smallvec::SmallVec;

use super::language::operators;
use super::rule::{Binding, Builtin, Call};
use super::sexpr::{self, Datum};
use super::{GENERATORS, GUARDS, Node, Rule, Sort};
use crate::diagnostic::Diagnostic;
use crate::isa::Family;

/// The newest version of the rule language.
const FORMAT: i64 = 1;
const MAX_FILE_BYTES: usize = 1 << 20;
/// Each generator multiplies the work of a match.
const MAX_GENERATORS: usize = 4;
const MAX_NUMBER: i64 = 1 << 20;

type Parsed<T> = Result<T, Diagnostic>;

pub(super) fn rules(file: &str, text: &str) -> Parsed<Vec<Rule>> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::error(None, "a rule file may have at most 1 MiB"));
    }
    let mut rules = Vec::new();
    for form in &sexpr::read(text)? {
        match form.call()? {
            ("rule", _, items) => rules.push(RuleParser::default().rule(file, form, items)?),
            ("format", _, [version]) if version.number() == Some(FORMAT) => {}
            ("format", ..) => return Err(form.error(format!("this egmerge reads rule files of format {FORMAT}"))),
            (name, head, _) => {
                return Err(head.error(format!("unknown form `{name}`")).with_choices(name, ["rule", "format"]));
            }
        }
    }
    Ok(rules)
}

fn check_arity(datum: &Datum, name: &str, parameters: &[Sort], found: usize) -> Parsed<()> {
    if parameters.len() == found {
        return Ok(());
    }
    let sorts: Vec<String> = parameters.iter().map(Sort::to_string).collect();
    let error = datum.error(format!("`{name}` takes {} arguments, not {found}", sorts.len()));
    Err(error.with_help(format!("they are: {}", sorts.join(", "))))
}

#[derive(Default)]
struct RuleParser<'d> {
    /// One per slot. Literals have no name.
    variables: Vec<(&'d str, Sort)>,
    bindings: Vec<Binding>,
}

impl<'d> RuleParser<'d> {
    fn rule(mut self, file: &str, form: &Datum<'d>, items: &[Datum<'d>]) -> Parsed<Rule> {
        let shape = || form.error("a rule is written (rule NAME \"what it does\" PATTERN => RESULT CLAUSE...)");
        let [name, doc, pattern, arrow, result, clauses @ ..] = items else { return Err(shape()) };
        let (Some(name_text), Some(doc), Some("=>")) = (name.word(), doc.text(), arrow.word()) else {
            return Err(shape());
        };

        let mut searched = PatternAst::default();
        let root = self.term(pattern, Sort::Value, true, &mut searched)?;
        let ENodeOrVar::ENode(root) = searched[root] else {
            return Err(pattern.error("a pattern must start with an operator"));
        };
        let pattern_variables = self.variables.len();
        let (mut families, mut generations, mut generators, mut guards) = (Vec::new(), 6..=12, Vec::new(), Vec::new());
        for clause in clauses {
            let (keyword, head, items) = clause.call()?;
            match (keyword, items) {
                ("on", names) => {
                    families.extend(names.iter().map(|name| self.family(name)).collect::<Parsed<Vec<_>>>()?)
                }
                ("gfx", [first, last]) => generations = self.generation(first)?..=self.generation(last)?,
                ("gfx", _) => return Err(clause.error("expected (gfx FIRST LAST)")),
                ("for", _) if generators.len() == MAX_GENERATORS => {
                    return Err(clause.error(format!("a rule may have at most {MAX_GENERATORS} generators")));
                }
                ("for", [variable, call]) => {
                    let call = self.call(call, "generator", GENERATORS)?;
                    generators.push((self.bind(variable, call.builtin.run.0)?, call));
                }
                ("for", _) => return Err(clause.error("expected (for ?VARIABLE (GENERATOR ARGUMENT...))")),
                ("if", calls) => guards
                    .extend(calls.iter().map(|call| self.call(call, "guard", GUARDS)).collect::<Parsed<Vec<_>>>()?),
                _ => {
                    return Err(head
                        .error(format!("unknown clause `{keyword}`"))
                        .with_choices(keyword, ["on", "gfx", "for", "if"]));
                }
            }
        }
        let mut built = PatternAst::default();
        self.term(result, Sort::Value, false, &mut built)?;
        if families.is_empty() {
            return Err(name
                .error("the rule does not say which instructions it is for")
                .with_help("add a clause such as (on global)"));
        }
        Ok(Rule {
            name: name_text.into(),
            doc: doc.into(),
            file: file.into(),
            span: name.span,
            families,
            generations,
            pattern: Pattern::new(searched),
            root_operator: root.discriminant(),
            result: built,
            bindings: self.bindings,
            pattern_variables,
            generators,
            guards,
        })
    }

    fn family(&self, datum: &Datum) -> Parsed<Family> {
        let name = datum.word().unwrap_or_default();
        let found = Family::NAMES.iter().find(|(_, known)| *known == name).map(|&(family, _)| family);
        found.ok_or_else(|| datum.error("unknown family").with_choices(name, Family::NAMES.map(|(_, name)| name)))
    }

    fn generation(&self, datum: &Datum) -> Parsed<u8> {
        let number = datum.number().filter(|number| (6..=12).contains(number));
        number.map(|number| number as u8).ok_or_else(|| datum.error("expected a generation from 6 to 12"))
    }

    fn term(&mut self, datum: &Datum<'d>, sort: Sort, binds: bool, ast: &mut PatternAst<Node>) -> Parsed<Id> {
        if datum.word().is_some() {
            let is_new = binds && !self.variables.iter().any(|(name, _)| Some(*name) == datum.word());
            let slot = if is_new { self.bind(datum, sort)? } else { self.argument(datum, sort)? };
            return Ok(ast.add(ENodeOrVar::Var(Var::from_u32(slot as u32))));
        }
        let (name, head, items) = datum.call()?;
        let Some((_, mut node, result, parameters)) = operators().into_iter().find(|(known, ..)| *known == name) else {
            return Err(head
                .error(format!("unknown operator `{name}`"))
                .with_choices(name, operators().map(|(name, ..)| name)));
        };
        if result != sort {
            return Err(datum.error(format!("expected {sort}, but `{name}` gives {result}")));
        }
        check_arity(datum, name, parameters, items.len())?;
        for ((child, item), &sort) in node.children_mut().iter_mut().zip(items).zip(parameters) {
            *child = self.term(item, sort, binds, ast)?;
        }
        Ok(ast.add(ENodeOrVar::ENode(node)))
    }

    fn call<F>(&mut self, datum: &Datum<'d>, kind: &str, table: &'static [Builtin<F>]) -> Parsed<Call<F>> {
        let (name, head, items) = datum.call()?;
        let Some(builtin) = table.iter().find(|builtin| builtin.name == name) else {
            return Err(head
                .error(format!("unknown {kind} `{name}`"))
                .with_choices(name, table.iter().map(|builtin| builtin.name)));
        };
        check_arity(datum, name, builtin.parameters, items.len())?;
        let arguments = items.iter().zip(builtin.parameters).map(|(item, &sort)| self.argument(item, sort));
        let arguments: SmallVec<[usize; 3]> = arguments.collect::<Parsed<_>>()?;
        let last_variable = arguments.iter().copied().filter(|&slot| self.variables[slot].1 != Sort::Number).max();
        Ok(Call { builtin, last_variable: last_variable.unwrap_or(0), arguments })
    }

    fn variable_name(&self, datum: &Datum<'d>, sort: Sort) -> Parsed<&'d str> {
        let name = datum.word().filter(|name| name.starts_with('?'));
        name.ok_or_else(|| datum.error(format!("expected a variable for {sort}, such as ?x")))
    }

    fn add_slot(&mut self, name: &'d str, sort: Sort, literal: i64) -> usize {
        self.variables.push((name, sort));
        self.bindings.push(Binding::Number(literal));
        self.variables.len() - 1
    }

    fn bind(&mut self, datum: &Datum<'d>, sort: Sort) -> Parsed<usize> {
        let name = self.variable_name(datum, sort)?;
        if self.variables.iter().any(|(known, _)| *known == name) {
            return Err(datum.error(format!("`{name}` already has a value")));
        }
        Ok(self.add_slot(name, sort, 0))
    }

    fn argument(&mut self, datum: &Datum<'d>, sort: Sort) -> Parsed<usize> {
        if sort == Sort::Number {
            let number = datum.number().filter(|number| (-MAX_NUMBER..=MAX_NUMBER).contains(number));
            let number = number.ok_or_else(|| {
                datum.error(format!("expected a whole number between -{MAX_NUMBER} and {MAX_NUMBER}"))
            })?;
            return Ok(self.add_slot("", sort, number));
        }
        let name = self.variable_name(datum, sort)?;
        match self.variables.iter().position(|(known, _)| *known == name) {
            Some(slot) if self.variables[slot].1 == sort => Ok(slot),
            Some(slot) => Err(datum.error(format!("expected {sort}, but `{name}` is {}", self.variables[slot].1))),
            None => {
                let bound = self.variables.iter().map(|&(name, _)| name).filter(|name| !name.is_empty());
                Err(datum
                    .error(format!("`{name}` is bound neither by the pattern nor by an earlier `for`"))
                    .with_choices(name, bound))
            }
        }
    }
}
