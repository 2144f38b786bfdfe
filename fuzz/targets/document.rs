#![no_main]

#[allow(dead_code)]
#[path = "../../crates/precast/tests/it/parsers/targets.rs"]
mod targets;

libfuzzer_sys::fuzz_target!(|input: &[u8]| targets::document(input));
