#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| egmerge_fuzz::recipe(input));
