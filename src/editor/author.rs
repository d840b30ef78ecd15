//! Who sent a message, as the page shows it.

use crate::service::access::guest_name;
use crate::session::{Origin, Source};

pub struct Author {
    pub name: String,
    /// How the message arrived, unless the name says so.
    pub channel: &'static str,
    pub is_person: bool,
    pub is_guest: bool,
}

impl Author {
    pub fn new(origin: Origin, user: Option<&str>, source: Source) -> Self {
        let channel = match (origin, source) {
            (Origin::Person, _) => "Person",
            (_, Source::Slack) => "API · Slack",
            (_, Source::Linear) => "API · Linear",
            (_, Source::Cli) => "API · command line",
            (_, Source::Api | Source::Web) => "API",
        };
        let is_person = origin == Origin::Person;
        let guest = user.filter(|_| is_person).and_then(guest_name);
        let (name, channel) = guest.or(user).map_or((channel, ""), |user| (user, channel));
        Self { name: name.into(), channel, is_person, is_guest: guest.is_some() }
    }

    pub fn parent_agent() -> Self {
        Self { name: "Parent agent".into(), channel: "", is_person: false, is_guest: false }
    }
}
