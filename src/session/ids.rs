//! Public identifiers. None of them is a credential.

use std::fmt;

use rand::distr::{Alphanumeric, SampleString};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Timestamp;

macro_rules! public_id {
    ($name:ident, $mint:expr) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl $name {
            pub fn mint() -> Self {
                Self($mint)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

public_id!(SessionId, format!("session-{}", hex::encode(rand::random::<[u8; 6]>())));
public_id!(RequestId, format!("req-{}", Uuid::new_v4()));
public_id!(RunId, format!("run_{}_{}", base36(Timestamp::now().0.unsigned_abs()), base36(rand::random())));
public_id!(DeliveryId, format!("whd-{}", Uuid::new_v4()));
public_id!(BatchId, format!("batch-{}", hex::encode(rand::random::<[u8; 8]>())));
public_id!(ApprovalId, format!("approval-{}", hex::encode(rand::random::<[u8; 6]>())));
public_id!(InputId, format!("input-{}", hex::encode(rand::random::<[u8; 6]>())));

/// The lowest eight digits of `number` in base 36.
fn base36(number: u64) -> String {
    (0..8).rev().filter_map(|place| char::from_digit((number / 36u64.pow(place) % 36) as u32, 36)).collect()
}

/// An unguessable string, for keys, cookies and links.
pub fn random_token() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 40)
}

/// A message's place in its session, from 1. It reads `msg-7`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(inline, description = "")]
pub struct MessageId(pub u32);

impl MessageId {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "msg-{}", self.0)
    }
}

impl From<MessageId> for String {
    fn from(id: MessageId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for MessageId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().trim_start_matches("msg-").parse().map(Self).map_err(|_| "must be a message id such as msg-7")
    }
}
