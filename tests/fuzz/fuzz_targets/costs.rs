#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| egmerge_fuzz::costs(input));
