//! Defines the command line of `plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};

use hermes_author::{JsBackend, Kind, Language};
use hermes_core::task::arguments::dollars;
use hermes_distribution::GrantWish;

#[derive(Subcommand)]
pub enum Plugin {
    /// List all plugins and their states
    List,
    /// Show what a plugin asks for, and what it has
    Show {
        /// The plugin or collection, as `plugin list` names it
        name: String,
    },
    /// Try a plugin without installing it
    Check {
        /// Whatever `plugin install` takes
        #[arg(value_hint = ValueHint::AnyPath)]
        source: String,
        #[command(flatten)]
        place: Place,
    },
    /// Validate a plugin and put it in the home folder
    Install(Install),
    /// Print the added plugins, with their sources and grants, for `plugin sync`
    Export,
    /// Make this home's plugins and grants match a file that `plugin export` has printed
    Sync {
        /// The file
        file: PathBuf,
        /// Ask nothing
        #[arg(long, short)]
        yes: bool,
    },
    /// Fetch a plugin again from its source, and show what has changed
    Update {
        /// The plugin or collection [default: all that have a source]
        name: Option<String>,
        /// Show the change, and install nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Bring back a plugin's previous version, with the grant that it had
    Rollback {
        /// The plugin or collection, as `plugin list` names it
        name: String,
    },
    /// Push a plugin to an OCI registry
    Publish {
        /// A .wasm file, a .md file or a skill's folder
        file: PathBuf,
        /// Such as oci://registry.example.org/team/notes:1.0
        target: String,
        /// Sign it with this Ed25519 SSH key
        #[arg(long, value_name = "KEY")]
        sign: Option<PathBuf>,
    },
    /// Make a folder with a small working plugin
    New {
        /// The plugin is named after it
        dir: PathBuf,
        /// The language of its source
        #[arg(long, default_value = "rust")]
        lang: Language,
        /// What it is; a forge comes in Rust, and the other kinds in JavaScript and Python too
        #[arg(long, default_value = "pattern")]
        kind: Kind,
    },
    /// Build a plugin's folder into a component
    Build {
        /// A folder that `plugin new` made, a skill's folder or a .md file
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// The JavaScript engine [default: js-backend in plugin.toml, else quickjs]
        #[arg(long)]
        backend: Option<JsBackend>,
    },
    /// Run a plugin's cases.toml, building it first if need be
    Test {
        /// A folder that `plugin new` made, or a .wasm file
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// The cases to run [default: cases.toml in that folder, or beside that file]
        #[arg(long, value_name = "FILE")]
        cases: Option<PathBuf>,
    },
    /// Build, test and install a plugin's folder each time that a file in it is saved
    Dev {
        /// A folder that `plugin new` made, or a skill's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Say how the recorded tasks and runs would have gone with a candidate
    Compare {
        /// A .wasm file
        file: PathBuf,
        /// The plugin that it would replace [default: the one with its name]
        #[arg(long)]
        name: Option<String>,
        /// How many of the latest tasks to try
        #[arg(long, default_value_t = 1000)]
        limit: usize,
    },
    /// Delete an added plugin and its grant
    Remove {
        /// The plugin or collection, as `plugin list` names it
        name: String,
        /// Also delete what it has stored
        #[arg(long)]
        purge: bool,
    },
    /// Check the settings of a forge, memory or channel plugin with real calls
    Ping {
        /// The plugin, as `plugin list` names it
        name: String,
    },
    /// Let a plugin have tools and money
    Grant(Grant),
    /// Take a plugin's grant away
    Revoke {
        /// The plugin or collection, as `plugin list` names it
        name: String,
    },
    /// Turn a plugin off, and keep its file and its grant
    Disable {
        /// The plugin or collection, as `plugin list` names it
        name: String,
    },
    /// Turn a plugin on again
    Enable {
        /// The plugin or collection, as `plugin list` names it
        name: String,
    },
}

impl Plugin {
    /// Returns the name of what the command acts on, if that may be a collection.
    pub fn subject(&mut self) -> Option<&mut String> {
        match self {
            Self::Show { name }
            | Self::Rollback { name }
            | Self::Revoke { name }
            | Self::Disable { name }
            | Self::Enable { name }
            | Self::Update { name: Some(name), .. }
            | Self::Grant(Grant { name, .. }) => Some(name),
            _ => None,
        }
    }
}

#[derive(Args)]
pub struct Install {
    /// A .wasm or .md file, a folder or git repository with one skill or many, an https:// URL or an oci:// reference
    #[arg(value_hint = ValueHint::AnyPath)]
    pub source: String,
    #[command(flatten)]
    pub place: Place,
    /// Its name here [default: a skill's own, else the last part of the source]
    #[arg(long)]
    pub name: Option<String>,
    /// Of a collection, only these skills or Claude Code plugins
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Refuse it unless it has this SHA-256 digest
    #[arg(long)]
    pub digest: Option<String>,
}

#[derive(Args)]
pub struct Place {
    /// Its folder or file in a git repository [default: the top]
    #[arg(long)]
    pub path: Option<String>,
    /// The repository's branch, tag or commit [default: its default branch]
    #[arg(long = "ref", value_name = "REF")]
    pub reference: Option<String>,
}

#[derive(Args)]
pub struct Grant {
    /// The plugin or collection, as `plugin list` names it
    pub name: String,
    /// All the tools that it may use, such as Read or 'Bash(npm:*)', in place of those that it has
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub tools: Option<Vec<String>>,
    /// The most that one run may cost
    #[arg(long, value_name = "USD", value_parser = dollars, allow_negative_numbers = true)]
    pub max_cost: Option<f64>,
    /// An origin that a toolbox, forge, memory or channel may call
    #[arg(long, value_name = "URL")]
    pub origin: Option<Vec<String>>,
    /// All the hosts that its runs may reach from the sandbox, beyond the usual ones
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub hosts: Option<Vec<String>>,
    /// All the toolboxes that a pattern's runs get, whether or not it asks for them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub toolboxes: Option<Vec<String>>,
    /// All of a toolbox's tools that may change something without approval
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub unasked: Option<Vec<String>>,
    /// Run its tasks in the sandbox
    #[arg(long)]
    pub sandbox: bool,
    /// A model that it may ask for
    #[arg(long, value_name = "NAME")]
    pub model: Option<Vec<String>>,
    /// A runner that it may ask for
    #[arg(long, value_name = "NAME")]
    pub runner: Option<Vec<String>>,
    /// All that its manifest asks for
    #[arg(long)]
    pub requested: bool,
    /// Keep the grant when the file changes; for a signed plugin, only under the same key
    #[arg(long)]
    pub follow_updates: bool,
}

impl From<Grant> for GrantWish {
    fn from(arguments: Grant) -> Self {
        Self {
            requested: arguments.requested,
            tools: arguments.tools,
            max_cost_usd: arguments.max_cost,
            origins: arguments.origin,
            hosts: arguments.hosts,
            toolboxes: arguments.toolboxes,
            unasked: arguments.unasked,
            models: arguments.model,
            runners: arguments.runner,
            sandbox: arguments.sandbox,
            follow_updates: arguments.follow_updates,
        }
    }
}
