//! Messages that point into a text: MIR, a rule file or a cost table.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// A byte range of a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
}

impl Span {
    /// The bytes `start..end`. Inputs are limited to sizes whose offsets fit.
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// The span as an index range.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The part of `text` that the span covers.
    pub fn of(self, text: &str) -> &str {
        &text[self.range()]
    }

    /// Whether the span covers nothing.
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// How much a diagnostic matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The work cannot go on.
    Error,
    /// The work goes on, but something was left alone.
    Warning,
    /// Information that was asked for.
    Note,
}

/// A message about one place in a text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// Where, unless it concerns the text as a whole.
    pub span: Option<Span>,
    /// What to do about it.
    pub help: Option<String>,
}

impl Diagnostic {
    /// An error at `span`.
    pub fn error(span: impl Into<Option<Span>>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), span: span.into(), help: None }
    }

    /// A warning at `span`.
    pub fn warning(span: impl Into<Option<Span>>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(span, message) }
    }

    /// Adds advice.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Advises the one of `choices` that `word` most resembles, or else lists them all.
    #[must_use]
    pub fn with_choices<'a>(self, word: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        let choices: Vec<&str> = choices.into_iter().collect();
        let likeness = |choice: &str| strsim::jaro(word, choice);
        match choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(best) if likeness(best) > 0.8 => self.with_help(format!("did you mean `{best}`?")),
            _ => self.with_help(format!("the choices are: {}", choices.join(", "))),
        }
    }

    /// The message with file, line, column and the offending text.
    pub fn render(&self, path: &str, lines: &Lines) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let title = match self.span {
            Some(_) => self.message.clone(),
            None => format!("{path}: {}", self.message),
        };
        let mut group = Group::with_title(level.primary_title(title));
        if let Some(span) = self.span {
            let number = lines.number(span.start);
            let line = lines.span(number);
            let clamp = |at: u32| (at.min(line.end) - line.start) as usize;
            let snippet = Snippet::source(line.of(lines.text)).path(path).line_start(number);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(clamp(span.start)..clamp(span.end))));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        Renderer::plain().render(&[group])
    }
}

/// Turns byte offsets into line numbers.
#[derive(Debug)]
pub struct Lines<'a> {
    text: &'a str,
    starts: Vec<u32>,
}

impl<'a> Lines<'a> {
    /// Indexes `text`.
    pub fn new(text: &'a str) -> Self {
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at as u32 + 1);
        Self { text, starts: std::iter::once(0).chain(breaks).collect() }
    }

    /// The line that holds byte `offset`, counted from 1.
    pub fn number(&self, offset: u32) -> usize {
        self.starts.partition_point(|&start| start <= offset)
    }

    /// Line `number` without its line break.
    pub fn span(&self, number: usize) -> Span {
        let start = self.starts[number - 1] as usize;
        let end = self.starts.get(number).map_or(self.text.len(), |&next| next as usize);
        Span::new(start, start + self.text[start..end].trim_end_matches(['\r', '\n']).len())
    }
}

/// The spans of the lines in `span`, each without its line break.
pub(crate) fn lines_in(text: &str, span: Span) -> impl Iterator<Item = Span> + '_ {
    let bytes = &text.as_bytes()[..span.end as usize];
    let mut start = span.start as usize;
    std::iter::from_fn(move || {
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        let length = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
        let line = Span::new(start, start + length - usize::from(rest[..length].ends_with(b"\r")));
        start += length + 1;
        Some(line)
    })
}
