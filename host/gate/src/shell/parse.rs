//! Runs the parser within the budget.

use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use crate::budget::Budget;

/// Returns `None` once the budget is spent.
pub fn parse(script: &str, budget: &Budget) -> Option<Tree> {
    let mut parser = Parser::new();
    let is_ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    if !budget.require(is_ready) || !budget.take_text(script.len()) {
        return None;
    }
    // The parser hands characters to C's `isdigit`, which can crash on those beyond ASCII. To the
    // shell they are all plain parts of a word, so the parser gets a plain `%` in their place.
    let bytes: Vec<u8> = script.bytes().map(|it| if it.is_ascii() { it } else { b'%' }).collect();
    // A single step can read a long line again and again, so time is checked between pieces too.
    let mut read = |offset: usize, _| match bytes.get(offset..) {
        Some(rest) if budget.has_time() => &rest[..rest.len().min(PIECE_BYTES)],
        _ => &[],
    };
    let (mut position, mut pipes) = (0, 0);
    let mut progress = |state: &ParseState| {
        let reached = state.current_byte_offset().clamp(position, bytes.len());
        // More pipes than steps can only be the text of a string.
        pipes += memchr::memchr_iter(b'|', &bytes[position..reached]).take(STEPS / 2).count();
        position = reached;
        match budget.require(pipes <= MOST_PIPES) && budget.take_parser_steps(STEPS) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    };
    let options = ParseOptions::new().progress_callback(&mut progress);
    let tree = parser.parse_with_options(&mut read, None, Some(options));
    tree.filter(|_| !budget.is_spent())
}

const PIECE_BYTES: usize = 4096;
/// The parser reports its progress after this many steps.
const STEPS: usize = 100;
/// After a mistake in a pipeline, one step takes memory by the square of the pipeline's length.
const MOST_PIPES: usize = 1500;
