//! The reader of rule files. It checks names, arities and sorts, so a loaded rule cannot fail.

use egg::{ENodeOrVar, Id, Language, Pattern, PatternAst, Var};
use lexpr::datum::Ref;

use super::language::operators;
use super::rule::{Binding, Builtin, Call};
use super::{GENERATORS, GUARDS, Node, Rule, Sort};
use crate::diagnostic::{Diagnostic, Lines, Span};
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
    let content = text.trim_start_matches('\u{feff}');
    let source = SourceText { text, lines: Lines::new(text), skipped: text.len() - content.len() };
    let mut rules = Vec::new();
    // The slice reader recounts lines for every position, which is quadratic.
    for datum in lexpr::Parser::from_reader(content.as_bytes()).datum_iter() {
        let datum = datum.map_err(|error| {
            let at = error.location().map(|at| source.offset(at.line(), at.column(), 1));
            let message = error.to_string();
            Diagnostic::error(at.map(|at| Span::new(at, at)), message.split(" at line").next().unwrap_or_default())
        })?;
        let form = datum.as_ref();
        match source.call(form)? {
            ("rule", _, items) => rules.push(
                RuleParser { source: &source, variables: Vec::new(), bindings: Vec::new() }.rule(file, form, &items)?,
            ),
            ("format", _, items) if matches!(items[..], [version] if version.as_i64() == Some(FORMAT)) => {}
            ("format", ..) => {
                return Err(source.error(form, format!("this egmerge reads rule files of format {FORMAT}")));
            }
            (name, head, _) => {
                return Err(source
                    .error(head, format!("unknown form `{name}`"))
                    .with_choices(name, ["rule", "format"]));
            }
        }
    }
    Ok(rules)
}

struct SourceText<'t> {
    text: &'t str,
    lines: Lines<'t>,
    /// The length of the byte-order mark.
    skipped: usize,
}

impl SourceText<'_> {
    /// The byte at a position of the reader, which has read `ahead` bytes past it.
    fn offset(&self, line: usize, column: usize, ahead: usize) -> usize {
        let line = line.clamp(1, self.lines.number(self.text.len() as u32));
        let at = self.lines.span(line).start as usize + column + if line == 1 { self.skipped } else { 0 };
        self.text.floor_char_boundary(at.saturating_sub(ahead))
    }

    fn span(&self, datum: Ref) -> Span {
        let (start, end) = (datum.span().start(), datum.span().end());
        // Only a bare word needs a look at what follows it.
        let is_word = datum.is_symbol() || datum.is_number();
        let start = self.offset(start.line(), start.column(), 1);
        Span::new(start, self.offset(end.line(), end.column(), usize::from(is_word)).max(start))
    }

    fn error(&self, datum: Ref, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.span(datum), message)
    }

    /// `(NAME ITEM...)` as the name, its datum and the items.
    fn call<'d>(&self, datum: Ref<'d>) -> Parsed<(&'d str, Ref<'d>, Vec<Ref<'d>>)> {
        let mut items = datum.list_iter().filter(|_| datum.value().is_list()).into_iter().flatten();
        let head = items.next().and_then(|head| Some((head.value().as_symbol()?, head)));
        let (name, head) = head.ok_or_else(|| self.error(datum, "expected a list that starts with a name"))?;
        Ok((name, head, items.collect()))
    }

    fn check_arity(&self, datum: Ref, name: &str, parameters: &[Sort], found: usize) -> Parsed<()> {
        if parameters.len() == found {
            return Ok(());
        }
        let sorts: Vec<String> = parameters.iter().map(Sort::to_string).collect();
        Err(self
            .error(datum, format!("`{name}` takes {} arguments, not {found}", sorts.len()))
            .with_help(format!("they are: {}", sorts.join(", "))))
    }
}

struct RuleParser<'p, 'd> {
    source: &'p SourceText<'p>,
    /// One per slot. Literals have no name.
    variables: Vec<(&'d str, Sort)>,
    bindings: Vec<Binding>,
}

impl<'d> RuleParser<'_, 'd> {
    fn rule(mut self, file: &str, form: Ref<'d>, items: &[Ref<'d>]) -> Parsed<Rule> {
        let source = self.source;
        let shape = || source.error(form, "a rule is written (rule NAME \"what it does\" PATTERN => RESULT CLAUSE...)");
        let &[name, doc, pattern, arrow, result, ref clauses @ ..] = items else { return Err(shape()) };
        let (Some(name_text), Some(doc), Some("=>")) = (name.as_symbol(), doc.as_str(), arrow.as_symbol()) else {
            return Err(shape());
        };

        let mut searched = PatternAst::default();
        let root = self.term(pattern, Sort::Value, true, &mut searched)?;
        let ENodeOrVar::ENode(root) = searched[root] else {
            return Err(source.error(pattern, "a pattern must start with an operator"));
        };
        let pattern_variables = self.variables.len();
        let (mut families, mut generations, mut generators, mut guards) = (Vec::new(), 6..=12, Vec::new(), Vec::new());
        for &clause in clauses {
            let (keyword, head, items) = source.call(clause)?;
            match (keyword, items.as_slice()) {
                ("on", names) => {
                    families.extend(names.iter().map(|&name| self.family(name)).collect::<Parsed<Vec<_>>>()?)
                }
                ("gfx", &[first, last]) => generations = self.generation(first)?..=self.generation(last)?,
                ("gfx", _) => return Err(source.error(clause, "expected (gfx FIRST LAST)")),
                ("for", _) if generators.len() == MAX_GENERATORS => {
                    return Err(source.error(clause, format!("a rule may have at most {MAX_GENERATORS} generators")));
                }
                ("for", &[variable, call]) => {
                    let call = self.call(call, "generator", GENERATORS)?;
                    generators.push((self.bind(variable, call.builtin.run.0)?, call));
                }
                ("for", _) => return Err(source.error(clause, "expected (for ?VARIABLE (GENERATOR ARGUMENT...))")),
                ("if", calls) => guards
                    .extend(calls.iter().map(|&call| self.call(call, "guard", GUARDS)).collect::<Parsed<Vec<_>>>()?),
                _ => {
                    return Err(source
                        .error(head, format!("unknown clause `{keyword}`"))
                        .with_choices(keyword, ["on", "gfx", "for", "if"]));
                }
            }
        }
        let mut built = PatternAst::default();
        self.term(result, Sort::Value, false, &mut built)?;
        if families.is_empty() {
            return Err(source
                .error(name, "the rule does not say which instructions it is for")
                .with_help("add a clause such as (on global)"));
        }
        Ok(Rule {
            name: name_text.into(),
            doc: doc.into(),
            file: file.into(),
            span: source.span(name),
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

    fn family(&self, datum: Ref) -> Parsed<Family> {
        let name = datum.as_symbol().unwrap_or_default();
        let found = Family::NAMES.iter().find(|(_, known)| *known == name).map(|&(family, _)| family);
        found.ok_or_else(|| {
            self.source.error(datum, "unknown family").with_choices(name, Family::NAMES.map(|(_, name)| name))
        })
    }

    fn generation(&self, datum: Ref) -> Parsed<u8> {
        let number = datum.as_i64().filter(|number| (6..=12).contains(number));
        number.map(|number| number as u8).ok_or_else(|| self.source.error(datum, "expected a generation from 6 to 12"))
    }

    fn term(&mut self, datum: Ref<'d>, sort: Sort, binds: bool, ast: &mut PatternAst<Node>) -> Parsed<Id> {
        if !datum.is_cons() {
            let is_new = binds && !self.variables.iter().any(|(name, _)| Some(*name) == datum.as_symbol());
            let slot = if is_new { self.bind(datum, sort)? } else { self.argument(datum, sort)? };
            return Ok(ast.add(ENodeOrVar::Var(Var::from_u32(slot as u32))));
        }
        let (name, head, items) = self.source.call(datum)?;
        let Some((_, mut node, result, parameters)) = operators().into_iter().find(|(known, ..)| *known == name) else {
            return Err(self
                .source
                .error(head, format!("unknown operator `{name}`"))
                .with_choices(name, operators().map(|(name, ..)| name)));
        };
        if result != sort {
            return Err(self.source.error(datum, format!("expected {sort}, but `{name}` gives {result}")));
        }
        self.source.check_arity(datum, name, parameters, items.len())?;
        for ((child, item), &sort) in node.children_mut().iter_mut().zip(items).zip(parameters) {
            *child = self.term(item, sort, binds, ast)?;
        }
        Ok(ast.add(ENodeOrVar::ENode(node)))
    }

    fn call<F>(&mut self, datum: Ref<'d>, kind: &str, table: &'static [Builtin<F>]) -> Parsed<Call<F>> {
        let (name, head, items) = self.source.call(datum)?;
        let Some(builtin) = table.iter().find(|builtin| builtin.name == name) else {
            return Err(self
                .source
                .error(head, format!("unknown {kind} `{name}`"))
                .with_choices(name, table.iter().map(|builtin| builtin.name)));
        };
        self.source.check_arity(datum, name, builtin.parameters, items.len())?;
        let arguments = items.into_iter().zip(builtin.parameters).map(|(item, &sort)| self.argument(item, sort));
        Ok(Call { builtin, arguments: arguments.collect::<Parsed<_>>()? })
    }

    fn variable_name(&self, datum: Ref<'d>, sort: Sort) -> Parsed<&'d str> {
        let name = datum.value().as_symbol().filter(|name| name.starts_with('?'));
        name.ok_or_else(|| self.source.error(datum, format!("expected a variable for {sort}, such as ?x")))
    }

    fn add_slot(&mut self, name: &'d str, sort: Sort, literal: i64) -> usize {
        self.variables.push((name, sort));
        self.bindings.push(Binding::Number(literal));
        self.variables.len() - 1
    }

    fn bind(&mut self, datum: Ref<'d>, sort: Sort) -> Parsed<usize> {
        let name = self.variable_name(datum, sort)?;
        if self.variables.iter().any(|(known, _)| *known == name) {
            return Err(self.source.error(datum, format!("`{name}` already has a value")));
        }
        Ok(self.add_slot(name, sort, 0))
    }

    fn argument(&mut self, datum: Ref<'d>, sort: Sort) -> Parsed<usize> {
        if sort == Sort::Number {
            let number = datum.as_i64().filter(|number| (-MAX_NUMBER..=MAX_NUMBER).contains(number));
            let number = number.ok_or_else(|| {
                self.source.error(datum, format!("expected a whole number between -{MAX_NUMBER} and {MAX_NUMBER}"))
            })?;
            return Ok(self.add_slot("", sort, number));
        }
        let name = self.variable_name(datum, sort)?;
        match self.variables.iter().position(|(known, _)| *known == name) {
            Some(slot) if self.variables[slot].1 == sort => Ok(slot),
            Some(slot) => {
                Err(self.source.error(datum, format!("expected {sort}, but `{name}` is {}", self.variables[slot].1)))
            }
            None => {
                let bound = self.variables.iter().map(|&(name, _)| name).filter(|name| !name.is_empty());
                Err(self
                    .source
                    .error(datum, format!("`{name}` is bound neither by the pattern nor by an earlier `for`"))
                    .with_choices(name, bound))
            }
        }
    }
}
