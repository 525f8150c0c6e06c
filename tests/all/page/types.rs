//! This test keeps the page's generated types in step with the OpenAPI document.

use std::fs;

use crate::support::{Running, Served, World, built, repository};

const TYPES: &str = "host/server/page-types/openapi.d.ts";
const UPDATE: &str = "UPDATE_PAGE_TYPES";

#[test]
fn the_pages_types_are_those_of_the_document() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let (document, generated) = (world.root.join("openapi.json"), world.root.join("openapi.d.ts"));
    fs::write(&document, served.get("/openapi.json").to_string()).unwrap();
    let mut generator = world.program("node");
    generator.arg(built("tools/web/node_modules/openapi-typescript/bin/cli.js"));
    generator.arg(&document).args(["--alphabetize", "--default-non-nullable=false", "--output"]);
    Running::start(generator.arg(&generated)).finish().exits(0);

    let fresh = fs::read_to_string(generated).unwrap();
    if std::env::var_os(UPDATE).is_some() {
        fs::write(repository(TYPES), &fresh).unwrap();
    }
    let is_current = fs::read_to_string(repository(TYPES)).unwrap() == fresh;
    assert!(is_current, "{TYPES} is stale. Run this test with {UPDATE}=1");
}
