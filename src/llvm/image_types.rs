//! Image intrinsics whose 16-bit data is not f16. The hardware has no such conversion, and
//! llc 22 crashes on them or gives them the wrong registers.

use crate::diagnostic::{Diagnostic, Span};

/// One error for each call in the IR `text` that loads or stores an image with `i16` or `bfloat` data.
pub fn image_type_errors(text: &str) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let mut function = "";
    let mut in_header = false;
    // Between `call` and the callee: the first scalar type of the result, once it has been seen.
    let mut call: Option<Option<&str>> = None;
    let mut words = words(text);
    while let Some(span) = words.next() {
        let word = span.of(text);
        match word {
            "define" => in_header = true,
            "call" | "invoke" => call = Some(None),
            "declare" => call = None,
            _ if is_scalar_type(word) => call = call.map(|result| result.or(Some(word))),
            _ if word.starts_with('@') && std::mem::take(&mut in_header) => function = &word[1..],
            _ if word.starts_with('@') => {
                let operation = word[1..].trim_matches('"').strip_prefix("llvm.amdgcn.image.");
                let Some((result, operation)) = call.take().zip(operation) else { continue };
                let (direction, data) = match operation.split('.').next() {
                    Some("atomic") => continue,
                    Some("store") => {
                        ("store", words.by_ref().map(|span| span.of(text)).find(|word| is_scalar_type(word)))
                    }
                    _ => ("load", result),
                };
                if let Some(data @ ("i16" | "bfloat")) = data {
                    let message = format!("in function {function}: unsupported image {direction} data type");
                    errors.push(
                        Diagnostic::error(span, message)
                            .with_help(format!("16-bit image data is `half`, not `{data}`")),
                    );
                }
            }
            _ => {}
        }
    }
    errors
}

fn is_scalar_type(word: &str) -> bool {
    matches!(word, "void" | "half" | "bfloat" | "float" | "double" | "ptr")
        || word.strip_prefix('i').is_some_and(|bits| bits.parse::<u32>().is_ok())
}

/// The keywords, names and strings of IR, without comments and punctuation.
fn words(text: &str) -> impl Iterator<Item = Span> + '_ {
    let bytes = text.as_bytes();
    let past = |from: usize, end: u8| memchr::memchr(end, &bytes[from..]).map_or(bytes.len(), |at| from + at + 1);
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut start = at;
        while let Some(&byte) = bytes.get(at) {
            match byte {
                b'"' => at = past(at + 1, b'"'),
                _ if byte.is_ascii_alphanumeric() || b"@%!#-$._:".contains(&byte) => at += 1,
                _ if at > start => break,
                _ => {
                    at = if byte == b';' { past(at, b'\n') } else { at + 1 };
                    start = at;
                }
            }
        }
        (at > start).then(|| Span::new(start, at))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(body: &str) -> Vec<String> {
        let text = format!(
            "declare <2 x i16> @llvm.amdgcn.image.load.1d.v2i16.i32(i32, i32, <8 x i32>, i32, i32)\n\
             define amdgpu_ps i16 @shade() {{\n{body}\n}}\n"
        );
        image_type_errors(&text).into_iter().map(|error| error.message).collect()
    }

    #[test]
    fn each_faulty_call_is_reported() {
        let load = "in function shade: unsupported image load data type";
        let store = "in function shade: unsupported image store data type";
        let body = "%a = tail call nsz <4 x bfloat> @llvm.amdgcn.image.sample.2d(i32 15)
                    %b = call { <2 x i16>, i32 }
                         @llvm.amdgcn.image.load.1d(i32 3)
                    call void @llvm.amdgcn.image.store.1d(i16 %c, i32 1)";
        assert_eq!(messages(body), [load, load, store]);
    }

    #[test]
    fn coordinates_atomics_comments_and_other_calls_are_fine() {
        let body = "%a = call <4 x half> @llvm.amdgcn.image.load.2d.v4f16.i16(i32 15, i16 %x, i16 %y)
                    call void @llvm.amdgcn.image.store.1d.f32.i16(float %c, i32 1, i16 %x)
                    %b = call <2 x bfloat> @llvm.amdgcn.image.atomic.pk.add.bf16.1d(<2 x bfloat> %v)
                    ; %c = call i16 @llvm.amdgcn.image.load.1d(i32 1)
                    %d = call i16 asm \"call i16 @llvm.amdgcn.image.load.1d\", \"=v\"()
                    %e = call i16 @other()";
        assert_eq!(messages(body), [""; 0]);
    }
}
