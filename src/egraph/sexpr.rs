//! The syntax of rule files: lists, words and strings, with `;` comments.
//!
//! The built-in rules are read at every start. A general Lisp reader that keeps spans took a
//! tenth of the whole run on a small shader.

use std::borrow::Cow;

use crate::diagnostic::{Diagnostic, Span};

/// Deeper than any rule, and shallow enough for recursion.
const MAX_DEPTH: usize = 64;

/// One expression.
#[derive(Debug)]
pub struct Datum<'t> {
    pub span: Span,
    kind: Kind<'t>,
}

#[derive(Debug)]
enum Kind<'t> {
    Word(&'t str),
    /// What stands between the quotes.
    Text(&'t str),
    List(Vec<Datum<'t>>),
}

impl<'t> Datum<'t> {
    pub fn word(&self) -> Option<&'t str> {
        if let Kind::Word(word) = self.kind { Some(word) } else { None }
    }

    pub fn number(&self) -> Option<i64> {
        self.word()?.parse().ok()
    }

    pub fn text(&self) -> Option<Cow<'t, str>> {
        let Kind::Text(text) = self.kind else { return None };
        let unescaped = || text.split("\\\\").map(|part| part.replace("\\\"", "\"")).collect::<Vec<_>>().join("\\");
        Some(if text.contains('\\') { unescaped().into() } else { text.into() })
    }

    /// `(NAME ITEM...)` as the name, its datum and the items.
    pub fn call(&self) -> Result<(&'t str, &Self, &[Self]), Diagnostic> {
        let parts = if let Kind::List(items) = &self.kind { items.split_first() } else { None };
        let call = parts.and_then(|(head, items)| Some((head.word()?, head, items)));
        call.ok_or_else(|| self.error("expected a list that starts with a name"))
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.span, message)
    }
}

/// The expressions of `text`.
pub fn read(text: &str) -> Result<Vec<Datum<'_>>, Diagnostic> {
    let bytes = text.as_bytes();
    let mut at = text.len() - text.trim_start_matches('\u{feff}').len();
    let (mut items, mut open) = (Vec::new(), Vec::<(usize, Vec<Datum>)>::new());
    let error = |at: usize, message| Err(Diagnostic::error(Span::new(at, at + 1), message));
    while let Some(&byte) = bytes.get(at) {
        let mut start = at;
        at += 1;
        let kind = match byte {
            _ if byte.is_ascii_whitespace() => continue,
            b';' => {
                at += memchr::memchr2(b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len() - at);
                continue;
            }
            b'(' if open.len() == MAX_DEPTH => return error(start, "lists are nested too deeply"),
            b'(' => {
                open.push((start, std::mem::take(&mut items)));
                continue;
            }
            b')' => {
                let Some((opened, outer)) = open.pop() else { return error(start, "this list was never opened") };
                start = opened;
                Kind::List(std::mem::replace(&mut items, outer))
            }
            b'"' => {
                while bytes.get(at).is_some_and(|&byte| byte != b'"') {
                    at += 1 + usize::from(bytes[at] == b'\\');
                }
                if at >= bytes.len() {
                    return error(start, "this string is never closed");
                }
                at += 1;
                Kind::Text(&text[start + 1..at - 1])
            }
            _ => {
                let is_inside = |byte: &&u8| !byte.is_ascii_whitespace() && !matches!(byte, b'(' | b')' | b'"' | b';');
                at += bytes[at..].iter().take_while(is_inside).count();
                Kind::Word(&text[start..at])
            }
        };
        items.push(Datum { span: Span::new(start, at), kind });
    }
    open.pop().map_or(Ok(items), |(start, _)| error(start, "this list is never closed"))
}
