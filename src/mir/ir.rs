//! The few facts taken from the embedded LLVM IR: attributes, module flags and alias scopes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::Pointers;
use crate::diagnostic::{Diagnostic, Span, lines_in};

/// An index of the embedded IR. Nothing is parsed before it is asked for.
#[derive(Debug, Default)]
pub struct Ir<'a> {
    text: &'a str,
    triple: Option<&'a str>,
    /// By name: the `define` line and the lines after it.
    functions: FxHashMap<Cow<'a, str>, (&'a str, Span)>,
    /// What follows `=`, by `#0`, `!0` or `!name`.
    definitions: FxHashMap<&'a str, &'a str>,
}

/// The IR function behind a machine function.
#[derive(Clone, Copy, Debug)]
pub struct IrFunction<'a> {
    text: &'a str,
    header: &'a str,
    body: Span,
    attribute_group: &'a str,
}

impl<'a> Ir<'a> {
    /// Indexes the IR at `span`. IR for another architecture is an error.
    pub fn parse(text: &'a str, span: Span) -> Result<Self, Diagnostic> {
        let mut ir = Self { text, ..Self::default() };
        let mut open = None;
        for line in lines_in(text, span) {
            let content = line.of(text).trim_ascii_start();
            match content.as_bytes().first() {
                Some(b'd') if content.starts_with("define ") => {
                    let name = content.split_once('@').map(|(_, rest)| unquote(leading_name(rest)));
                    if let Some(name) = name {
                        ir.functions.insert(name.clone(), (content, Span { start: line.end, ..line }));
                        open = Some(name);
                    }
                }
                Some(b'}') => {
                    if let Some((_, body)) = open.take().and_then(|name| ir.functions.get_mut(&name)) {
                        body.end = line.start;
                    }
                }
                Some(b'!' | b'a') => {
                    let definition = content.strip_prefix("attributes ").unwrap_or(content).split_once('=');
                    ir.definitions.extend(definition.map(|(name, value)| (name.trim_ascii_end(), value.trim_ascii())));
                }
                Some(b't') if content.starts_with("target triple") => {
                    let triple = content.split('"').nth(1).unwrap_or_default();
                    if !["amdgcn", "amdgpu"].iter().any(|architecture| triple.starts_with(architecture)) {
                        let message =
                            format!("this is code for `{triple}`, and egmerge handles only AMD GPUs (amdgcn)");
                        return Err(Diagnostic::error(line, message));
                    }
                    ir.triple = Some(triple);
                }
                _ => {}
            }
        }
        Ok(ir)
    }

    /// The target triple, if the IR names one.
    pub fn triple(&self) -> Option<&'a str> {
        self.triple
    }

    /// The function called `name`.
    pub fn function(&self, name: &str) -> Option<IrFunction<'a>> {
        self.functions.get(name).map(|&(header, body)| self.view(header, body))
    }

    /// All defined functions, in no particular order.
    pub fn functions(&self) -> impl Iterator<Item = (&str, IrFunction<'a>)> {
        self.functions.iter().map(|(name, &(header, body))| (name.as_ref(), self.view(header, body)))
    }

    fn view(&self, header: &'a str, body: Span) -> IrFunction<'a> {
        let group = header.rsplit(' ').find(|word| word.starts_with('#')).and_then(|word| self.definitions.get(word));
        IrFunction { text: self.text, header, body, attribute_group: group.copied().unwrap_or_default() }
    }

    /// The value of an integer module flag.
    pub fn module_flag(&self, name: &str) -> Option<i64> {
        self.elements("!llvm.module.flags").find_map(|flag| {
            let mut fields = self.elements(flag).skip(1);
            let named = fields.next()?.strip_prefix("!\"")?.strip_suffix('"')? == name;
            fields.next().filter(|_| named)?.rsplit(' ').next()?.parse().ok()
        })
    }

    /// Whether an access in the scope list `scopes` cannot alias one with the list `noalias`:
    /// in some domain, `noalias` has every scope that `scopes` has there.
    pub fn scopes_exclude(&self, scopes: &str, noalias: &str) -> bool {
        let domain = |scope| self.elements(scope).nth(1);
        self.elements(scopes).filter_map(domain).any(|shared| {
            let mut in_domain = self.elements(scopes).filter(|&scope| domain(scope) == Some(shared));
            in_domain.all(|scope| self.elements(noalias).any(|excluded| excluded == scope))
        })
    }

    fn elements(&self, node: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let tuple = self.definitions.get(node).and_then(|value| value.split_once("!{")?.1.rsplit_once('}'));
        tuple
            .into_iter()
            .flat_map(|(inside, _)| inside.split(','))
            .map(str::trim_ascii)
            .filter(|element| !element.is_empty())
    }
}

impl<'a> IrFunction<'a> {
    /// The value of the string attribute `key`; empty if it has none.
    pub fn attribute(&self, key: &str) -> Option<&'a str> {
        [self.attribute_group, self.header].into_iter().find_map(|attributes| {
            let is_key = |&at: &usize| attributes[..at].ends_with('"') && attributes[at + key.len()..].starts_with('"');
            let rest =
                &attributes[memchr::memmem::find_iter(attributes.as_bytes(), key).find(is_key)? + key.len() + 1..];
            Some(rest.strip_prefix("=\"").and_then(|value| value.split('"').next()).unwrap_or_default())
        })
    }

    /// Whether it has the `optnone` attribute.
    pub fn is_optnone(&self) -> bool {
        self.attribute_group.contains(" optnone ") || self.header.contains(" optnone ")
    }

    /// The calling convention if it is one of AMDGPU's, such as `amdgpu_kernel`.
    pub fn calling_convention(&self) -> Option<&'a str> {
        self.header.split(' ').take_while(|word| !word.starts_with('@')).find(|word| word.starts_with("amdgpu_"))
    }

    /// Whether some argument is `dereferenceable`.
    pub fn has_dereferenceable_argument(&self) -> bool {
        self.header.contains(" dereferenceable(")
    }

    /// The lines between the braces.
    pub fn body(&self) -> Span {
        self.body
    }

    /// Indexes the function's pointers, in time linear in its size.
    pub fn pointers(&self) -> Pointers<'a> {
        Pointers::new(self.header, lines_in(self.text, self.body).map(|line| line.of(self.text)))
    }
}

/// The name at the start of `text`, with its quotes if it has any.
pub(super) fn leading_name(text: &str) -> &str {
    let length = match text.strip_prefix('"') {
        Some(quoted) => quoted.find('"').map(|end| end + 2),
        None => text.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !b"-$._".contains(&byte)),
    };
    &text[..length.unwrap_or(text.len())]
}

/// Undoes IR's quoting, in which `\C3` stands for a byte.
fn unquote(name: &str) -> Cow<'_, str> {
    let Some(inner) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return name.into() };
    let mut bytes = Vec::new();
    let mut at = 0;
    while let Some(&byte) = inner.as_bytes().get(at) {
        let escaped =
            inner.get(at + 1..at + 3).filter(|_| byte == b'\\').and_then(|hex| u8::from_str_radix(hex, 16).ok());
        bytes.push(escaped.unwrap_or(byte));
        at += if escaped.is_some() { 3 } else { 1 + usize::from(inner.as_bytes()[at..].starts_with(b"\\\\")) };
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}
