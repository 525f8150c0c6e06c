//! Builds patterns from WebAssembly text, including ones that no compiler would make.

use wit_bindgen_core::wit_parser::Resolve;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

/// A guest claims every task, and asks for the tool `Read`.
#[derive(Clone, Copy)]
pub struct Guest<'a> {
    pub confidence: f32,
    pub max_cost_usd: Option<f64>,
    /// These instructions run when the guest is asked for its claim.
    pub on_classify: &'a str,
    /// These fields are added to the guest's module.
    pub fields: &'a str,
    /// The first text is replaced by the second, in the contract and in the module.
    pub contract_edit: (&'a str, &'a str),
}

pub const GUEST: Guest = Guest {
    confidence: 0.99,
    max_cost_usd: None,
    on_classify: "",
    fields: "",
    contract_edit: ("", ""),
};

impl Guest<'_> {
    pub fn build(self) -> Vec<u8> {
        let Self { confidence, max_cost_usd, on_classify, fields, contract_edit: (old, new) } =
            self;
        let (has_cost, cost) = (u8::from(max_cost_usd.is_some()), max_cost_usd.unwrap_or_default());
        // The manifest lies at 0, the claim at 80, the plan at 96 and the list of tools at 160.
        // Zeroed memory reads as empty strings and lists. `Read` serves as the prompt too.
        let module = format!(
            r#"(module
                (memory (export "memory") 1)
                (data (i32.const 160) "\a8\00\00\00\04\00\00\00Read")
                (func $ask_for_tools_and_cost (param $at i32)
                    (i32.store (local.get $at) (i32.const 160))
                    (i32.store offset=4 (local.get $at) (i32.const 1))
                    (i32.store offset=8 (local.get $at) (i32.const {has_cost}))
                    (f64.store offset=16 (local.get $at) (f64.const {cost})))
                (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
                (func (export "hermes:plugin/about@1.2.0#describe") (result i32)
                    (call $ask_for_tools_and_cost (i32.const 24))
                    i32.const 0)
                (func (export "hermes:plugin/pattern@1.2.0#classify")
                    (param i32 i32 i32 i32 i32 i32) (result i32)
                    {on_classify}
                    (i32.store (i32.const 80) (i32.const 1))
                    (f32.store (i32.const 84) (f32.const {confidence}))
                    i32.const 80)
                (func (export "hermes:plugin/pattern@1.2.0#prepare")
                    (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
                    (i64.store (i32.const 104) (i64.load (i32.const 160)))
                    (call $ask_for_tools_and_cost (i32.const 120))
                    i32.const 96)
                {fields})"#
        );
        let wit = include_str!("../../wit/plugin.wit");
        let wit = wit[..wit.find("world reviewer-plugin").unwrap()].replace(old, new);
        let mut resolve = Resolve::default();
        let package = resolve.push_str("plugin.wit", &wit).unwrap();
        let world = resolve.select_world(&[package], Some("pattern-plugin")).unwrap();
        let mut module = wat::parse_str(module.replace(old, new)).unwrap();
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
        ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
    }
}

/// Returns the same component in other bytes, by adding a custom section.
pub fn version(wasm: &[u8], number: u8) -> Vec<u8> {
    [wasm, b"\0\x02\x01", &[b'0' + number]].concat()
}
