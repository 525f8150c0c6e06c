//! The gate's shell reader must take any text without a crash, within its budget.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let script = String::from_utf8_lossy(bytes);
    hermes_gate::read_script(&script, "/work".as_ref());
});
