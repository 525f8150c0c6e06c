//! Builds, from WebAssembly text, components that no compiler would make.

use wit_bindgen_core::wit_parser::Resolve;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use super::repository;

/// Builds a pattern that claims nothing. `extra` goes into its module.
pub fn pattern(extra: &str) -> Vec<u8> {
    // Zeroed memory reads as an empty manifest, and as no claim.
    let module = format!(
        r#"(module
            (memory (export "memory") 1)
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
            (func (export "hermes:plugin/about@1.2.0#describe") (result i32) i32.const 0)
            (func (export "hermes:plugin/pattern@1.2.0#classify") (param i32 i32 i32 i32 i32 i32) (result i32) i32.const 0)
            (func (export "hermes:plugin/pattern@1.2.0#prepare") (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32) i32.const 0)
            {extra})"#
    );
    let wit = std::fs::read_to_string(repository("wit/plugin.wit")).unwrap();
    let wit = &wit[..wit.find("world toolbox-plugin").unwrap()];
    let mut resolve = Resolve::default();
    let package = resolve.push_str("plugin.wit", wit).unwrap();
    let world = resolve.select_world(&[package], Some("pattern-plugin")).unwrap();
    let mut module = wat::parse_str(module).unwrap();
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
    ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}
