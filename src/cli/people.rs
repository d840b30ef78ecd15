//! `errand invite`, `errand people`, and the first way in to the page.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, Subcommand, value_parser};
use secrecy::ExposeSecret;
use url::Url;

use super::data::DataDir;
use super::output::{print, print_json, print_table, printable};
use super::settings::web_url;
use crate::service::access;
use crate::store::{Person, Store};

const FIRST_LINK_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Args)]
#[command(after_help = "Example:\n  ERRAND_PUBLIC_URL=https://errand.example.com errand invite \"Ana Lima\"")]
pub struct InviteArgs {
    /// Who it is for. Their turns are signed with this name
    name: String,
    /// How long the link waits to be used
    #[arg(long, default_value_t = 7, value_name = "N", value_parser = value_parser!(u64).range(1..=366))]
    days: u64,
    /// The address that people use, which makes the link absolute
    #[arg(long, env = "ERRAND_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    public_url: Option<Url>,
    #[command(flatten)]
    data: DataDir,
}

#[derive(Args)]
pub struct PeopleArgs {
    #[command(subcommand)]
    command: Option<PeopleCommand>,
    #[command(flatten)]
    data: DataDir,
}

#[derive(Subcommand)]
enum PeopleCommand {
    /// List who was invited, and when they last signed in
    List {
        #[arg(long)]
        json: bool,
    },
    /// End a person's sign-ins, unused invitations and guest links at once
    Revoke {
        /// Their name or id
        person: String,
    },
}

pub async fn invite(InviteArgs { name, days, public_url, data }: InviteArgs) -> anyhow::Result<()> {
    let path = access::invite(&data.open_existing()?, &name, Duration::from_secs(days * 24 * 3600)).await?;
    if public_url.is_none() {
        eprintln!("Put the server's address in front of this link, or set ERRAND_PUBLIC_URL. It works once.");
    }
    let origin = public_url.map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    print(format_args!("{origin}{}", path.expose_secret()))
}

pub async fn run(PeopleArgs { command, data }: PeopleArgs) -> anyhow::Result<()> {
    let store = data.open_existing()?;
    let people = store.read(|db| db.people()).await?;
    match command {
        Some(PeopleCommand::List { json: true }) => print_json(&people),
        Some(PeopleCommand::List { json: false }) | None => {
            print_table(["ID", "NAME", "INVITED", "SIGNED IN", "NOTES"], people.iter().map(row))
        }
        Some(PeopleCommand::Revoke { person: given }) => {
            let live = || people.iter().filter(|person| person.revoked_at.is_none());
            let named = live().find(|person| person.is_called(&given));
            let meant = named.or_else(|| live().find(|person| person.id.to_string() == given.trim()));
            let Person { id, name, .. } = meant.context("nobody matches; `errand people list` shows them")?.clone();
            store.write(move |tx| tx.revoke_person(id)).await?;
            eprintln!("Revoked {}.", printable(&name));
            Ok(())
        }
    }
}

fn row(person: &Person) -> [String; 5] {
    [
        person.id.to_string(),
        person.name.clone(),
        person.created_at.date(),
        person.signed_in_at.map_or("never".into(), |time| time.date()),
        person.revoked_at.map_or("", |_| "revoked").into(),
    ]
}

/// Until someone has signed in, each start says how to.
///
/// A link is a secret, so it goes only to a terminal, or beside a first key that has just been shown.
pub async fn welcome(store: &Store, origin: &str, has_shown_key: bool) -> anyhow::Result<()> {
    if store.read(|db| db.anyone_has_signed_in()).await? {
        return Ok(());
    }
    if !has_shown_key && !std::io::stdout().is_terminal() {
        tracing::info!("to open the page, sign in at {origin}/ with an API key or a link from `errand invite NAME`");
        return Ok(());
    }
    let path = access::invite(store, "owner", FIRST_LINK_LIFETIME).await?;
    print(format_args!(
        "Sign in to the page with this link. It works once, within an hour:\n\n  {origin}{}\n",
        path.expose_secret()
    ))
}
