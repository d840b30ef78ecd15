//! `errand keys`.

use anyhow::bail;
use clap::{Args, Subcommand};
use secrecy::ExposeSecret;

use super::data::DataDir;
use super::output::{print, print_json, print_table};
use super::settings::variable;
use crate::service::keys::{self, Hash};
use crate::store::{Key, KeyGrants};

#[derive(Args)]
#[command(after_help = "Examples:
  errand keys create backend --api-only
  ERRAND_JARVIS_TOKEN=… errand keys create ana --jarvis
  errand keys revoke backend")]
pub struct KeysArgs {
    #[command(subcommand)]
    command: KeysCommand,
    #[command(flatten)]
    data: DataDir,
}

#[derive(Subcommand)]
enum KeysCommand {
    /// Make a key and print it, this once
    Create {
        /// What to call it
        #[arg(default_value = "unnamed")]
        name: String,
        /// It can neither sign in to the page nor make links that join a session
        #[arg(long)]
        api_only: bool,
        /// Its sessions with source "web" may use sub-agents
        #[arg(long)]
        sub_agents: bool,
        /// Its sessions get the house MCP server, with the token in ERRAND_JARVIS_TOKEN
        #[arg(long)]
        jarvis: bool,
    },
    /// List keys, without their secrets
    List {
        #[arg(long)]
        json: bool,
    },
    /// End a key and its sign-ins at once
    Revoke {
        /// Its id, its name, or the key itself
        key: String,
    },
}

pub async fn run(KeysArgs { command, data }: KeysArgs) -> anyhow::Result<()> {
    match command {
        KeysCommand::Create { name, api_only, sub_agents, jarvis } => {
            let jarvis_token = variable("ERRAND_JARVIS_TOKEN").filter(|_| jarvis).map(Into::into);
            if jarvis && jarvis_token.is_none() {
                bail!("--jarvis needs the key's Jarvis token in ERRAND_JARVIS_TOKEN");
            }
            let (id, key) = keys::create(&data.open()?, name, KeyGrants { api_only, sub_agents, jarvis_token }).await?;
            eprintln!("Made key {id} in {}. It is shown only this once.", data.path()?.display());
            print(key.expose_secret())
        }
        KeysCommand::List { json } => {
            let keys = data.open_existing()?.read(|db| db.keys()).await?;
            if json {
                print_json(&keys)
            } else {
                print_table(["ID", "NAME", "KEY", "CREATED", "NOTES"], keys.iter().map(row))
            }
        }
        KeysCommand::Revoke { key: given } => {
            let (store, hash) = (data.open_existing()?, Hash::of(&given));
            let (keys, presented) = store.read(move |db| Ok((db.keys()?, db.live_key_by_hash(&hash.0)?))).await?;
            let is_meant = |key: &&Key| key.revoked_at.is_none() && (key.name == given || key.id.to_string() == given);
            let id = match keys.iter().filter(is_meant).chain(&presented).collect::<Vec<_>>()[..] {
                [key] => key.id,
                [] => bail!("no live key matches; `errand keys list` shows them"),
                _ => bail!("several keys match; give one by its id, from `errand keys list`"),
            };
            store.write(move |tx| tx.revoke_key(id)).await?;
            eprintln!("Revoked key {id}.");
            Ok(())
        }
    }
}

fn row(key: &Key) -> [String; 5] {
    let notes = [
        (key.revoked_at.is_some(), "revoked"),
        (key.grants.api_only, "api-only"),
        (key.grants.sub_agents, "sub-agents"),
        (key.grants.jarvis_token.is_some(), "jarvis"),
    ];
    let notes: Vec<_> = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
    [key.id.to_string(), key.name.clone(), format!("{}…", key.hint), key.created_at.date(), notes.join(", ")]
}
