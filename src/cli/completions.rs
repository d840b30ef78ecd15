//! `errand completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::output::print;

#[derive(Args)]
#[command(after_help = "Examples:
  source <(errand completions bash)
  errand completions fish | source
  source <(errand completions zsh)")]
pub struct CompletionsArgs {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(CompletionsArgs { shell }: CompletionsArgs) -> anyhow::Result<()> {
    // The generator panics when its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "errand", &mut script);
    print(String::from_utf8(script)?.trim_end())
}
