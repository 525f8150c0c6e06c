//! These tests run the real toolchains with no setting of the host's. The user's own settings name a
//! registry on loopback as their mirror.

use serde_json::{Value, json};

use crate::support::{Running, World, built, holds};
use hermes_config::ProjectConfig;

struct Mirror {
    server: Running,
    url: String,
}

impl Mirror {
    /// Serves `../registry`.
    fn new(world: &World) -> Self {
        world.write("../registry/.keep", "");
        let (server, port) = world.serve_folder("../registry");
        Self { server, url: format!("http://127.0.0.1:{port}") }
    }

    fn downloads(&self, file: &str) -> usize {
        self.server
            .stderr()
            .lines()
            .filter(|it| it.contains(&format!("{file} HTTP/1.1\" 200")))
            .count()
    }
}

/// Takes the project from `init` to a passed check, in a worktree and in the user's own checkout.
/// Returns the script that does so, and the number of tests that `init` has counted.
#[track_caller]
fn builds(world: &World) -> (String, Value) {
    world.commit_all();
    let done = world.host(&["init"]).exits(0);
    let tried = done.json()["tried"].as_array().unwrap().clone();
    assert!(!tried.is_empty() && tried.iter().all(|it| it["passed"] == true), "{done:?}");
    let ProjectConfig { setup, verify, .. } = ProjectConfig::load(&world.dir).unwrap();
    let script = format!("({})\n({})", setup.unwrap_or("true".into()), verify.unwrap());
    world.inside(&script).exits(0);
    (script, tried.last().unwrap()["tests"].clone())
}

fn node_project(manifest: Value) -> (World, Mirror) {
    let world = World::new().bare().with_tools("node/node_modules/.bin");
    let mirror = Mirror::new(&world);
    world.write("../package/package.json", r#"{"name": "two", "version": "1.0.0"}"#);
    world.write("../package/index.js", "module.exports = 2");
    let sum = world.shell("tar czf ../registry/two.tgz -C .. package; sha1sum ../registry/two.tgz");
    let dist = json!({ "tarball": format!("{}/two.tgz", mirror.url), "shasum": &sum[..40] });
    let listing = json!({
        "name": "two", "dist-tags": { "latest": "1.0.0" }, "time": { "1.0.0": "2020-01-01T00:00:00Z" },
        "versions": { "1.0.0": { "name": "two", "version": "1.0.0", "dist": dist } },
    });
    world.write("../registry/two", &listing.to_string());
    world.write(
        "../user/.npmrc",
        &format!("registry={}\naudit=false\nupdate-notifier=false\n", mirror.url),
    );
    world.write("package.json", &manifest.to_string());
    world.write(".gitignore", "node_modules\n.pnp.*\n.yarn\n");
    world.write(
        "two.test.js",
        "require('node:test')('two', () => require('assert').equal(require('two'), 2))",
    );
    (world, mirror)
}

fn plain_manifest() -> Value {
    json!({ "name": "shop", "dependencies": { "two": "1" }, "scripts": { "test": "node --test" } })
}

#[test]
fn npm_installs_a_workspace_from_a_task_in_one_of_its_packages() {
    let (world, mirror) = node_project(json!({ "workspaces": ["apps/*"] }));
    world.write("apps/web/package.json", &plain_manifest().to_string());
    world.shell("mv two.test.js apps/web; npm install --package-lock-only");
    assert_eq!(builds(&world).1, 1);
    world.inside_of("apps/web", "rm -r ../../node_modules; npm install; npm test").exits(0);
    assert_eq!(mirror.downloads("two.tgz"), 1);
}

#[test]
fn pnpm_leaves_the_users_own_install_usable() {
    let (world, mirror) = node_project(plain_manifest());
    world.shell("pnpm install");
    let (script, tests) = builds(&world);
    assert_eq!(
        (tests, mirror.downloads("two.tgz")),
        (json!(1), 2),
        "once outside, and once inside"
    );
    world.shell(&script);
    world.inside(&format!("rm -r node_modules; {script}")).exits(0);
    world.shell(&script);
}

#[test]
fn yarn_4_finds_its_packages_in_the_next_command_too() {
    let (world, mirror) = node_project(plain_manifest());
    let settings = format!(
        "npmRegistryServer: {}\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false",
        mirror.url
    );
    world.write("../user/.yarnrc.yml", &settings);
    world.write(
        "package.json",
        &plain_manifest().to_string().replace("node --test", "node two.test.js"),
    );
    world.shell("yarn install");
    let (script, _) = builds(&world);
    world.inside("yarn test").exits(0);
    world.shell("yarn test");
    world.shell(&script);
    assert_eq!(mirror.downloads("two.tgz"), 2, "once outside, and once inside");
}

fn python_project() -> (World, Mirror) {
    let world = World::new().bare();
    let mirror = Mirror::new(&world);
    world.shell(&format!(
        r#"for wheel in '{}'/*.whl; do name=$(basename "$wheel" | cut -d- -f1)
           mkdir ../registry/$name; cp "$wheel" ../registry/$name; done"#,
        built("tools/wheels").display()
    ));
    world.write(
        "test_calc.py",
        "from calc import add\n\ndef test_add():\n    assert add(2, 0) == 2\n",
    );
    world.write(".gitignore", ".venv\n");
    (world, mirror)
}

#[test]
fn pip_installs_into_a_virtual_environment_that_works_outside_too() {
    let (world, mirror) = python_project();
    world.write("../user/.config/pip/pip.conf", &format!("[global]\nindex-url = {}\n", mirror.url));
    world.write("requirements.txt", "");
    assert_eq!(builds(&world).1, 1);
    world.shell(".venv/bin/pytest");
}

#[test]
fn uv_keeps_the_users_own_environment_and_takes_the_group_that_ci_names() {
    let (world, mirror) = python_project();
    let mut world = world.with_tools("python/bin");
    world.set("UV_DEFAULT_INDEX", &mirror.url);
    world.write(
        "pyproject.toml",
        "[project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.11'\n\
         [dependency-groups]\nchecks = ['pytest']\n\
         [tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]",
    );
    world.write(
        ".github/workflows/ci.yml",
        "on: push\njobs: {a: {steps: [{run: uv run --group checks pytest}]}}",
    );
    world.shell("uv sync --group checks; touch .venv/mine");
    assert_eq!(builds(&world).1, 1);
    world.shell("test -e .venv/mine; .venv/bin/pytest");
}

#[test]
fn cargo_compiles_no_dependency_again_in_a_second_worktree() {
    let mut world = World::new().bare();
    for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        world.set(name, &std::env::var(name).expect("cargo runs the tests through rustup"));
    }
    let mirror = Mirror::new(&world);
    let manifest =
        |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    world.write("../pair-1.0.0/Cargo.toml", &manifest("pair"));
    world.write("../pair-1.0.0/src/lib.rs", "pub const TWO: u8 = 2;");
    let sum = world
        .shell("tar czf ../registry/pair.crate -C .. pair-1.0.0; sha256sum ../registry/pair.crate");
    let entry =
        json!({ "name": "pair", "vers": "1.0.0", "deps": [], "features": {}, "cksum": &sum[..64] });
    world.write("../registry/pa/ir/pair", &entry.to_string());
    world.write(
        "../registry/config.json",
        &json!({ "dl": format!("{}/{{crate}}.crate", mirror.url) }).to_string(),
    );
    world.write(
        "../user/.cargo/config.toml",
        &format!(
            "source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+{}/'",
            mirror.url
        ),
    );
    world.write("Cargo.toml", &(manifest("shop") + "[dependencies]\npair = '1'"));
    world.write("src/lib.rs", "#[test] fn two() { assert_eq!(pair::TWO, 2) }");
    world.write(".gitignore", "target\n");
    assert_eq!(builds(&world).1, 1);
    assert_eq!(mirror.downloads("pair.crate"), 1);

    world.write(".hermes-host.toml", "verify = 'cargo test --lib; false'");
    let problems = world.host(&["doctor"]).json()["problems"].to_string();
    assert!(
        problems.contains("Compiling shop") && !problems.contains("Compiling pair"),
        "{problems}"
    );
}

#[test]
fn go_downloads_through_the_users_proxy() {
    let mut world = World::new().bare().with_tools("go/bin");
    let mirror = Mirror::new(&world);
    for (name, value) in [
        ("GOPROXY", &*mirror.url),
        ("GOSUMDB", "off"),
        ("CGO_ENABLED", "0"),
        ("GOFLAGS", "-modcacherw"),
    ] {
        world.set(name, value);
    }
    world.write("../example.test/two@v1.0.0/go.mod", "module example.test/two\n");
    world.write("../example.test/two@v1.0.0/two.go", "package two\nconst Two = 2\n");
    world.write("../registry/example.test/two/@v/v1.0.0.mod", "module example.test/two\n");
    world.write("../registry/example.test/two/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
    world.write("go.mod", "module shop\ngo 1.21\nrequire example.test/two v1.0.0\n");
    world.write(
        "shop_test.go",
        "package shop\nimport (\"testing\"; \"example.test/two\")\n\
         func TestTwo(t *testing.T) { if two.Two != 2 { t.Fail() } }\n",
    );
    world.shell(
        "(cd ..; jar cMf registry/example.test/two/@v/v1.0.0.zip example.test/two@v1.0.0/*); go mod tidy",
    );
    assert_eq!(builds(&world).1, 1);
    assert_eq!(mirror.downloads("v1.0.0.zip"), 2, "once outside, and once inside");
}

/// Debian's Maven repository is the mirror.
fn java_project(mut world: World) -> (World, Mirror) {
    // In the plain C locale, Java cannot name the project's folder.
    world.set("LC_ALL", "C.UTF-8");
    world.shell("ln -s /usr/share/maven-repo ../registry");
    let (server, port) = world.serve_folder("../registry");
    world.write(
        "src/test/java/TwoTest.java",
        "public class TwoTest { @org.junit.Test public void two() { org.junit.Assert.assertEquals(2, 1 + 1); } }",
    );
    world.write(".gitignore", "target\nbuild\n.gradle\n");
    (world, Mirror { server, url: format!("http://127.0.0.1:{port}") })
}

#[test]
fn maven_downloads_its_plugins_and_dependencies_once() {
    let (world, mirror) = java_project(World::new().bare());
    world.write(
        "../user/.m2/settings.xml",
        &format!(
            "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>{}</url></mirror></mirrors></settings>",
            mirror.url
        ),
    );
    let plugins = world.shell(
        "cd ../registry/org/apache/maven/plugins; for name in maven-{resources,compiler,surefire}-plugin; do
           echo \"<plugin><artifactId>$name</artifactId><version>$(ls $name | sort -V | tail -1)</version></plugin>\"
         done",
    );
    world.write(
        "pom.xml",
        &format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId>
             <version>1</version><properties><maven.compiler.release>11</maven.compiler.release></properties>
             <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
             <version>4.x</version></dependency></dependencies><build><plugins>{plugins}</plugins></build></project>"
        ),
    );
    assert_eq!(builds(&world).1, 1);
    assert_eq!(mirror.downloads("junit-4.x.jar"), 1);
}

#[test]
fn gradle_takes_its_mirror_from_the_users_init_script() {
    let (world, mirror) = java_project(World::new().bare().with_tools("gradle/bin"));
    world.write(
        "../user/.gradle/init.gradle",
        &format!("allprojects {{ repositories {{ maven {{ url = '{}' }} }} }}", mirror.url),
    );
    world.write("settings.gradle", "rootProject.name = 'shop'");
    world.write(
        "build.gradle",
        "plugins { id 'java' }\ndependencies { testImplementation 'junit:junit:4.x' }",
    );
    assert_eq!(builds(&world).1, 1);
    assert_eq!(mirror.downloads("junit-4.x.jar"), 1);
}

#[test]
fn cmake_runs_its_tests_under_address_sanitizer_and_leaves_no_change() {
    let world = World::new().bare();
    world.write("Makefile", "test:\n\techo only a demo\n");
    world.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(shop C)\noption(SHOP_TESTS \"Build the tests\" OFF)
         add_executable(two two.c)\ntarget_compile_options(two PRIVATE -fsanitize=address)
         target_link_options(two PRIVATE -fsanitize=address)
         if(SHOP_TESTS)\nenable_testing()\nadd_test(NAME two COMMAND two)\nendif()",
    );
    let source = |index| {
        format!(
            "#include <stdlib.h>\nint main(void) {{ char *two = calloc(2, 1); int it = two[{index}]; free(two); return it; }}"
        )
    };
    world.write("two.c", &source(1));
    let (script, tests) = builds(&world);
    assert_eq!(tests, 1);
    assert_eq!(world.shell("git status --short -- . ':!.hermes-host.toml' ':!*.xml'"), "");
    world.write("two.c", &source(2));
    holds(world.inside(&script).stdout, &["heap-buffer-overflow"]);
}

#[test]
fn a_registrys_token_stays_outside_and_the_failure_names_its_file() {
    let (world, mirror) = node_project(json!({ "dependencies": { "private": "1" } }));
    let host = mirror.url.trim_start_matches("http:");
    world.write("../user/.npmrc", &format!("registry={}\n{host}/:_authToken=canary\n", mirror.url));
    world.only_outside("grep canary ~/.npmrc");
    world.commit_all();
    let said = world.plain(&["init"]).exits(0).stdout;
    holds(said, &["The set-up failed", "login in ~/.npmrc", r#"read = ["~/.npmrc"]"#]);
    world.access(r#"read = ["~/.npmrc"]"#);
    world.inside("grep canary ~/.npmrc").exits(0);
}
