//! These tests load and call real components, which are built from WebAssembly text.

mod grants;
mod guest;
mod limits;
mod loading;
mod rig;
mod validation;
