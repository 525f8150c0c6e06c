//! Defines the options of `eval`.

use std::path::PathBuf;

use clap::Args;

use hermes_core::task::arguments::dollars;

#[derive(Args)]
pub struct EvalArgs {
    /// A TOML file of tasks and arms; the same command again goes on where it stopped
    pub file: PathBuf,
    /// Write the file from your landed tasks, and run nothing
    #[arg(long, conflicts_with_all = ["dry_run", "restart", "budget", "lend_grants"])]
    pub draft: bool,
    /// How many tasks the draft takes, newest first [default: 20]
    #[arg(long, value_name = "N", requires = "draft", value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub limit: Option<u16>,
    /// State the plan and the results so far, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// What all trials may cost, earlier ones included [default: the file's budget-usd]
    #[arg(long, value_name = "USD", value_parser = dollars, allow_negative_numbers = true)]
    pub budget: Option<f64>,
    /// Drop this file's earlier results, and start with the whole budget
    #[arg(long, conflicts_with = "dry_run")]
    pub restart: bool,
    /// Give each candidate the grant of the pattern whose place it takes
    #[arg(long)]
    pub lend_grants: bool,
}
