//! Which object an IR pointer points into.

use rustc_hash::FxHashMap;

use super::ir::leading_name;

/// How many address computations are looked through.
const MAX_DEPTH: usize = 12;

/// The object behind a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object<'a> {
    /// A global variable.
    Global(&'a str),
    /// An `alloca`, a stack slot or a `noalias` argument: no other argument or global points into it.
    Private(&'a str),
    /// Another argument.
    Argument(&'a str),
}

impl Object<'_> {
    /// Whether no byte is reached through both, as LLVM's basic alias analysis has it.
    pub fn is_distinct_from(self, other: Self) -> bool {
        self != other
            && matches!(
                (self, other),
                (Self::Private(_), _) | (_, Self::Private(_)) | (Self::Global(_), Self::Global(_))
            )
    }
}

/// The pointers of one IR function.
#[derive(Debug, Default)]
pub struct Pointers<'a> {
    objects: FxHashMap<&'a str, Object<'a>>,
    /// The `dereferenceable` bytes of the arguments that have some.
    promises: FxHashMap<&'a str, u64>,
    /// The text of the base pointer, by the name of a pointer derived from it.
    bases: FxHashMap<&'a str, &'a str>,
    /// The same for the steps with which Mesa widens a 32-bit pointer through integers. They
    /// keep the address, but say nothing about aliasing.
    widenings: FxHashMap<&'a str, &'a str>,
}

impl<'a> Pointers<'a> {
    pub(super) fn new(header: &'a str, body: impl Iterator<Item = &'a str>) -> Self {
        let mut pointers = Self::default();
        let arguments = header.split_once('@').map_or("", |(_, rest)| &rest[leading_name(rest).len()..]);
        for argument in top_level_items(arguments.strip_prefix('(').unwrap_or_default()) {
            if let Some((attributes, name)) = argument.rsplit_once(" %") {
                let object = if attributes.split(' ').any(|word| word == "noalias") {
                    Object::Private
                } else {
                    Object::Argument
                };
                pointers.objects.insert(name, object(name));
                let promise = attributes
                    .split(' ')
                    .find_map(|word| word.strip_prefix("dereferenceable(")?.strip_suffix(')')?.parse().ok());
                pointers.promises.extend(promise.map(|bytes: u64| (name, bytes)));
            }
        }
        for line in body {
            let Some(rest) = line.trim_ascii_start().strip_prefix('%') else { continue };
            let name = leading_name(rest);
            let Some(value) = rest[name.len()..].strip_prefix(" = ") else { continue };
            if value.starts_with("alloca ") {
                pointers.objects.insert(name, Object::Private(name));
            } else if let Some(base) = base_of(value) {
                pointers.bases.insert(name, base);
            } else if let Some(base) = widened_from(value) {
                pointers.widenings.insert(name, base);
            }
        }
        pointers
    }

    /// If `pointer` derives from an argument that is `dereferenceable(N)`, that N.
    pub fn argument_promise(&self, pointer: &'a str) -> Option<u64> {
        match self.trace(pointer, |name| self.bases.get(name).or_else(|| self.widenings.get(name)).copied())? {
            Object::Private(name) | Object::Argument(name) => self.promises.get(name).copied(),
            Object::Global(_) => None,
        }
    }

    /// The object behind the pointer of a memory operand, such as `%ir.p` or `@table`.
    pub fn object(&self, pointer: &'a str) -> Option<Object<'a>> {
        self.trace(pointer, |name| self.bases.get(name).copied())
    }

    fn trace(&self, pointer: &'a str, base: impl Fn(&str) -> Option<&'a str>) -> Option<Object<'a>> {
        if pointer.starts_with("%stack.") {
            // The slot of an `alloca` has two names, and they must not count as two objects.
            return None;
        }
        let mut value = match pointer.strip_prefix("%ir.") {
            Some(name) => match self.objects.get(name) {
                Some(&object) => return Some(object),
                None => base(name)?,
            },
            None => pointer.trim_matches('`'),
        };
        for _ in 0..MAX_DEPTH {
            value = if let Some(start) = value.find("getelementptr ") {
                let constant = &value[start..];
                top_level_items(constant.split_once('(')?.1).nth(1)?
            } else {
                let last = value.rsplit(' ').next()?;
                if last.starts_with('@') {
                    return Some(Object::Global(last));
                }
                let name = last.strip_prefix('%')?;
                match self.objects.get(name) {
                    Some(&object) => return Some(object),
                    None => base(name)?,
                }
            };
        }
        None
    }
}

/// The typed pointer operand of an instruction that stays within its object.
fn base_of(instruction: &str) -> Option<&str> {
    if instruction.starts_with("getelementptr ") {
        top_level_items(instruction).nth(1)
    } else {
        let cast = instruction.strip_prefix("bitcast ").or(instruction.strip_prefix("addrspacecast "))?;
        cast.rsplit_once(" to ").map(|(operand, _)| operand)
    }
}

/// The operand of a cast between pointers and integers, or the low half of a pair whose high
/// half is constant.
fn widened_from(instruction: &str) -> Option<&str> {
    if let Some(pair) = instruction.strip_prefix("insertelement <2 x i32> <") {
        return pair.split_once(">, ")?.1.strip_suffix(" 0")?.rsplit_once(", ").map(|(low, _)| low);
    }
    let cast = instruction.strip_prefix("inttoptr ").or(instruction.strip_prefix("ptrtoint "))?;
    cast.rsplit_once(" to ").map(|(operand, _)| operand)
}

/// The comma-separated items of `list`, up to an unmatched closing bracket.
fn top_level_items(list: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(list);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let (mut depth, mut quoted) = (0usize, false);
        for (at, byte) in text.bytes().enumerate() {
            match byte {
                b'"' => quoted = !quoted,
                _ if quoted => {}
                b'(' | b'[' | b'<' | b'{' => depth += 1,
                b')' | b']' | b'>' | b'}' if depth > 0 => depth -= 1,
                b',' | b')' if depth == 0 => {
                    rest = (byte == b',').then(|| &text[at + 1..]);
                    return Some(text[..at].trim_ascii());
                }
                _ => {}
            }
        }
        Some(text.trim_ascii())
    })
}
