//! This pattern upgrades dependencies. A plan asks for the commands of the project's own package
//! managers, and for no others.

mod managers;

use hermes_plugin_sdk::{About, Claim, Manifest, MemoryHit, Pattern, Plan, Recipe, Task};
use pattern_common::{Phrases, Request};

pub struct DependencyUpgrade;

hermes_plugin_sdk::export_pattern!(DependencyUpgrade);

/// Every project gets the tools of this recipe.
const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &[
        "Read", "Edit", "Write", "Grep", "Glob", "Bash(cd:*)", "Bash(ls:*)", "Bash(head:*)",
        "Bash(tail:*)", "Bash(grep:*)", "Bash(git status:*)", "Bash(git diff:*)",
        "Bash(git log:*)", "Bash(cat:*)", "Bash(echo:*)", "Bash(wc:*)", "Bash(pwd)", "Bash(true)",
    ],
    max_cost_usd: 4.0,
    instructions: include_str!("prompt.md"),
};

const UPDATING: Phrases = "upgrade, update, bump, refresh, udpate, upgarde, updgrade";
const DEPENDENCIES: Phrases = "dependencies, dependency, dependancies, deps, dep, \
    devdependencies, packages, crates, libraries, libs, lockfile, lock file, requirements txt, \
    cargo lock, package lock, yarn lock, outdated";
/// "Upgrade" and "bump" with one of these are about a package, whatever its name.
const VERSIONS: Phrases = "to latest, to the latest, to the newest, to version, to v0*, to v1*, \
    to v2*, to v3*, to v4*, to v5*, to v6*, to v7*, to v8*, to v9*, to 0, to 1*, to 2*, to 3*, \
    to 4*, to 5*, to 6*, to 7*, to 8*, to 9*";
/// "Update" needs one of these words too, because "update" is also said of any other number.
const PLAIN_VERSIONS: Phrases = "latest, newest, version, v0*, v1*, v2*, v3*, v4*, v5*, v6*, v7*, \
    v8*, v9*";
const CHORES: Phrases = "npm audit, npm update, npm outdated, pnpm update, pnpm audit, \
    yarn upgrade, cargo update, cargo audit, poetry update, pip audit, dependabot alert*, \
    outdated dependencies, outdated packages, outdated deps, vulnerable dependencies, \
    vulnerable packages, dependencies are out*, deps are out*, packages are out*, \
    dependency update, dependency upgrade*, dependency bump*";
/// These things are bumped but are no packages, or else this pattern's package managers do not
/// handle them.
const OTHER_THINGS: Phrases = "the version to, bump version, app version, our version, \
    package version to, project version, timeout, limit, size, count, retries, threshold, padding, \
    margin, font, port, readme, docs, changelog, schema, database, api, dependency injection, \
    dependency array, deps array, useeffect, diagram, section, go mod, go dep*, go to, golang, gradle, maven, gem, gems, gemfile, rails, \
    ruby, composer, php, laravel, nuget, dotnet, java, spring, swift, flutter, docker*, action*, \
    ci, terraform, helm, postgres, nix, node to, python to, branch, main, master, submodule*, endpoint*, model";
/// This work needs more commands than a plan has.
const GIT_WORK: Phrases = "commit, push, open a pr, create a pr, merge, rebase, deploy, release";

impl About for DependencyUpgrade {
    fn describe() -> Manifest {
        let mut manifest = RECIPE.manifest();
        managers::add_commands(&mut manifest.tools, managers::ALL);
        manifest
    }
}

impl Pattern for DependencyUpgrade {
    fn classify(task: Task) -> Option<Claim> {
        let request = Request::read(&task.text);
        let names_version = request.says(VERSIONS)
            && (request.opens_with("upgrade, bump")
                || (request.opens_with(UPDATING) && request.says(PLAIN_VERSIONS)));
        let is_upgrade = request.orders(UPDATING, DEPENDENCIES)
            || names_version
            || (request.says(CHORES) && !request.opens_with("add, what, why, how, explain"));
        let is_in_reach = !request.says(OTHER_THINGS) && !request.has_clause(GIT_WORK);
        (is_upgrade && is_in_reach && request.is_about_code())
            .then(|| request.claim(0.85, "the task asks for newer dependencies"))
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        let projects = managers::find()?;
        if projects.is_empty() {
            return Err("there is no package.json, Cargo.toml, pyproject.toml, setup.py or \
                        requirements file in this folder or the two levels below it. For another \
                        package manager, use --pattern code-change"
                .into());
        }
        let mut plan = RECIPE.plan(task, &past);
        plan.prompt += "\n\nThe package managers here:";
        for project in projects {
            plan.prompt += &format!("\n- {}, for {}", project.manager.name, project.file);
            managers::add_commands(&mut plan.allowed_tools, &[project.manager]);
        }
        Ok(plan)
    }
}
