//! Memory that a function's signature promises on every path.

use super::registers::first_register;
use crate::isa::Code;

/// LLVM's lowering of kernel arguments relies on this for every operating system.
const KERNARG_ALIGN: u64 = 16;

/// The bytes behind a pointer that arrives in SGPRs.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub register: u32,
    pub bytes: u64,
    pub align: u64,
}

impl Object {
    /// The explicit kernel arguments, and a shader's `dereferenceable` pointers.
    pub fn all(code: &Code) -> Vec<Self> {
        let function = code.function;
        let pointer = function.property("kernargSegmentPtr").and_then(|entry| entry.split('\'').nth(1));
        let size = function.property("explicitKernArgSize").and_then(|bytes| bytes.parse::<u64>().ok());
        let kernarg = pointer.zip(size).map(|(pointer, bytes)| Self {
            register: first_register(pointer),
            bytes: bytes.next_multiple_of(4),
            align: KERNARG_ALIGN,
        });
        let mut objects = Vec::from_iter(kernarg);
        let header = code.ir_function.and_then(|ir| function.text[..ir.body().start as usize].lines().next_back());
        let parameters =
            header.and_then(|header| header.split_once('@')?.1.split_once('(')).map_or("", |(_, rest)| rest);
        let mut register = 0;
        for parameter in parameters.split(", ").filter(|parameter| parameter.contains(" inreg ")) {
            let number_after = |prefix| parameter.split_once(prefix)?.1.split([' ', ')']).next()?.parse::<u64>().ok();
            objects.extend(number_after("dereferenceable(").map(|bytes| Self {
                register,
                bytes: bytes.min(1 << 32),
                align: 1,
            }));
            let is_wide_pointer = matches!(number_after("addrspace("), Some(1 | 4));
            register += number_after("<").unwrap_or(1 + u64::from(is_wide_pointer)) as u32;
        }
        objects
    }
}
