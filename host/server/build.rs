//! The compiler follows the files that are embedded, but would not notice a new one.

fn main() {
    println!("cargo::rerun-if-changed=page");
}
