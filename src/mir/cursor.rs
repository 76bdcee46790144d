//! A position in one line of a function body, with the lexical steps that all parsers share.

use crate::diagnostic::{Diagnostic, Span};

const fn word_bytes() -> [bool; 256] {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = (byte as u8).is_ascii_alphanumeric() || matches!(byte as u8, b'_' | b'-');
        byte += 1;
    }
    table
}
static WORD_BYTES: [bool; 256] = word_bytes();

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    /// The text up to the end of the line.
    text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, line: Span) -> Self {
        let mut cursor = Self { text: &text[..line.end as usize], at: line.start as usize };
        cursor.skip_space();
        cursor
    }

    /// The next byte, or a line feed at the end.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    #[inline]
    pub fn peek_at(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(b'\n')
    }

    #[inline]
    pub fn at_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b';')
    }

    #[inline]
    pub fn looking_at(&self, prefix: &str) -> bool {
        self.text.as_bytes()[self.at..].starts_with(prefix.as_bytes())
    }

    /// Steps over `token` and the space after it, if it comes next.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.looking_at(token);
        if found {
            self.at += token.len();
            self.skip_space();
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Diagnostic> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    #[inline]
    pub fn skip_space(&mut self) {
        self.at += usize::from(self.peek() == b' ');
        if matches!(self.peek(), b' ' | b'\t' | b'/') {
            self.skip_long_space();
        }
    }

    fn skip_long_space(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' => self.at += 1,
                b'/' if self.peek_at(1) == b'*' => match self.text[self.at + 2..].find("*/") {
                    Some(length) => self.at += length + 4,
                    None => return,
                },
                _ => return,
            }
        }
    }

    /// Letters, digits, `_` and `-`.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        let start = self.at;
        self.at += self.text.as_bytes()[start..].iter().take_while(|&&byte| WORD_BYTES[usize::from(byte)]).count();
        &self.text[start..self.at]
    }

    /// A decimal number. One too large for 64 bits is not consumed.
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut length = 0;
        let mut value = 0u64;
        while let digit @ b'0'..=b'9' = self.peek_at(length) {
            value = value.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?;
            length += 1;
        }
        self.at += length;
        (length > 0).then_some(value)
    }

    pub fn expect_number(&mut self) -> Result<u64, Diagnostic> {
        let number = self.number().ok_or_else(|| self.expected("a number"))?;
        self.skip_space();
        Ok(number)
    }

    /// Steps to the first byte outside quotes and brackets for which `stop` holds, or to the
    /// end of the line. Returns what it passed, less trailing space.
    pub fn skip_until(&mut self, stop: impl Fn(&Self) -> bool) -> Result<Span, Diagnostic> {
        let start = self.at;
        let mut end = start;
        let mut depth = 0usize;
        let mut opened = start;
        while !self.at_end() && (depth > 0 || !stop(self)) {
            match self.peek() {
                quote @ (b'"' | b'`') => {
                    let length = memchr::memchr(quote, &self.text.as_bytes()[self.at + 1..]);
                    self.at += 1 + length.ok_or_else(|| self.error_here("this quote is never closed"))?;
                }
                b'(' | b'<' | b'[' => {
                    opened = if depth == 0 { self.at } else { opened };
                    depth += 1;
                }
                b')' | b'>' | b']' => {
                    depth = depth.checked_sub(1).ok_or_else(|| self.error_here("this bracket was never opened"))?;
                }
                _ => {}
            }
            self.at += 1;
            if !self.text.as_bytes()[self.at - 1].is_ascii_whitespace() {
                end = self.at;
            }
        }
        if depth > 0 {
            return Err(Self { at: opened, ..*self }.error_here("this bracket is never closed"));
        }
        Ok(Span::new(start, end))
    }

    /// Steps over `(...)` and returns what is inside.
    pub fn parenthesized(&mut self) -> Result<Span, Diagnostic> {
        let open = *self;
        self.expect("(")?;
        let inside = self.skip_until(|cursor| cursor.peek() == b')')?;
        if self.peek() != b')' {
            return Err(open.error_here("this bracket is never closed"));
        }
        self.at += 1;
        Ok(inside)
    }

    pub fn since(&self, start: usize) -> Span {
        Span::new(start, self.at)
    }

    #[cold]
    pub fn error_here(&self, message: &str) -> Diagnostic {
        let token = self.text[self.at..].split([' ', '\t']).next().unwrap_or_default();
        Diagnostic::error(Span::new(self.at, self.at + token.len()), message)
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Diagnostic {
        self.error_here(&match self.text[self.at..].split_whitespace().next() {
            Some(token) => {
                format!("expected {what}, found `{}`", token.chars().take(40).collect::<String>().escape_debug())
            }
            None => format!("expected {what}, found the end of the line"),
        })
    }
}
